"""The page of a stream: listening, correcting the songs, and approving them."""

import os
import random
import re
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from pipelines.stream_clips import commands, lifecycle, review
from pipelines.stream_clips.doubts import Doubt
from pipelines.stream_clips.records import FoundSong
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.songs import LeftOut
from resources.media import cutting
from resources.media.previews import RecordingPreview
from resources.media.timeline import Timeline
from resources.store import leases
from tests.backline.console.streams import (
    HOSTILE,
    SONGS,
    approve,
    go_to,
    held,
    press,
    problem,
    rows,
    stored,
)
from tests.support.driver import eventually
from tests.support.recordings import HEVC, make_recording, second_heard, seen, sound_in

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)


def test_a_moved_edge_gives_the_new_cut_in_review_and_after_it(page, home, backline, tones):
    item = held(home, [tones])
    page.goto(f"/items/{item.id}")
    page.locator("#close").scroll_into_view_if_needed()
    box = page.locator("#close").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 8 / 20, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 6 / 20, box["y"] + 50, steps=3)
    page.mouse.up()
    # To a whole second, which songs.txt alone could not tell from the 2.4 s that it was.
    press(page, "k", *["ArrowLeft"] * 4, "Control+Enter")
    expect(page.locator("#said")).to_have_text("Approved.")

    assert backline.run_what_is_due("dispatch") == [item.id]

    first, second = stored(home, item).songs
    assert (first.start_ms, first.title, first.named_by) == (2000, HOSTILE, "songbook")
    assert (first.clip_ms, seen(first.clip)[0][1]) == pytest.approx((4000, 2), rel=0.05)
    assert second.confidence == 0.4
    expect(page.locator("#state")).to_have_text("collection_synced")
    expect(page.locator("#outlook")).to_contain_text("Nothing to approve")
    page.locator("#clips summary").first.click()
    played = "async (video) => { await video.play(); return video.duration }"
    assert page.locator("#clips video").first.evaluate(played) == pytest.approx(4, abs=0.2)

    playing = page.locator("#clips video").first.element_handle()
    playing.evaluate("(video) => { video.loop = true; return video.play() }")
    page.get_by_label("End of song 2").fill("0:14")
    press(page, "Control+Enter")
    expect(page.locator("#said")).to_have_text("Approved.")
    expect(page.locator("#earlier-clips")).to_be_visible()
    expect(page.locator(".clip")).to_have_count(2)
    assert playing.evaluate("(video) => video.isConnected && video.currentTime > 0")
    assert page.request.get(f"/items/{item.id}/clips/2").body() == second.clip.read_bytes()
    backline.run_what_is_due("dispatch")
    expect(page.locator("#set-list pre")).to_have_text(f"0:00:02 {HOSTILE}\n0:00:11 Unnamed")

    clip = page.request.get(f"/items/{item.id}/clips/2").body()
    (copy := backline.folder / "copy.mp4").write_bytes(clip)
    assert cutting.duration_ms(copy) == pytest.approx(3000, abs=200)
    assert backline.show(item.id)["state"] == "collection_synced"


def test_every_edit_works_by_keyboard_and_survives_a_reload(page, home, tones):
    page.goto(f"/items/{held(home, [tones]).id}")
    found = [["0:02.4", "0:08.0", HOSTILE], ["0:11.0", "0:16.0", ""]]
    assert rows(page) == found
    assert page.locator(".doubts").all_text_contents() == ["", "unsureunnamed"]

    press(page, "s")
    assert "put the playhead inside a song" in page.inner_text("#said")
    go_to(page, "0:05")
    press(page, "s", "r", *"sax", "Enter", "r", "q", "Escape")
    halves = [["0:02.4", "0:05.0", HOSTILE], ["0:05.0", "0:08.0", "sax"]]
    assert rows(page) == [*halves, found[1]]
    press(page, "g")
    assert rows(page) == [halves[0], ["0:05.0", "0:16.0", "sax"]]
    press(page, "x")
    assert rows(page) == halves[:1]
    press(page, *"zzzz")
    assert rows(page) == found
    press(page, "y", "y")
    go_to(page, "17")
    press(page, "a", ".", "m", "Shift+ArrowLeft")
    edited = [*halves, found[1], ["0:18.0", "0:20.0", ""]]
    assert rows(page) == edited

    page.reload()

    assert rows(page) == edited
    press(page, "j")
    expect(page.locator("#tally")).to_contain_text("1 of 8 edges heard")
    go_to(page, "9.8")
    press(page, "Space")  # It plays on into the next piece.
    expect(page.locator("#playhead")).to_have_value(re.compile(r"0:(1\d|20)\.\d"))
    assert page.locator("#editor img[src=x]").count() == 0


def test_doubts_are_shown_at_their_place_until_the_song_is_edited(page, home, tones):
    hole, start = Doubt(code="hole", at_ms=5000), Doubt(code="unsure_start", at_ms=11_000)
    item = held(home, [tones], [SONGS[0].with_doubts(hole), SONGS[1].with_doubts(start)])
    with home.store.write() as tx:
        lifecycle.save(tx, item.id, left_out=[LeftOut(start_ms=0, end_ms=2000, reason="record")])
    page.goto(f"/items/{item.id}")
    expect(page.locator("#songs .reasons p")).to_contain_text([hole.words, start.words])
    expect(page.locator("#whole .doubt")).to_have_count(2)

    page.get_by_role("button", name="▶ 0:11").click()
    expect(page.locator("#edge")).to_contain_text("Start of song 2")
    press(page, "ArrowRight")
    expect(page.locator("#songs .reasons p")).to_contain_text([hole.words])
    expect(page.locator("#left-out")).to_contain_text("a record on the waiting or ending screen")
    page.get_by_role("button", name="Put back").click()
    expect(page.locator("#left-out p")).to_have_count(0)
    press(page, "Control+Enter")

    expect(page.locator("#said")).to_have_text("Approved.")
    assert [(song.start_ms, song.doubts) for song in stored(home, item).songs] == [
        (0, ()),
        (2400, (hole,)),
        (11_100, ()),
    ]


def test_the_editor_jumps_from_doubt_to_doubt(page, home, tones):
    hole, end = Doubt(code="hole", at_ms=5000), Doubt(code="unsure_end", at_ms=16_000)
    sure = FoundSong(start_ms=8500, end_ms=10_500, confidence=0.9, title="Sure")
    songs = [SONGS[0].with_doubts(hole), sure, SONGS[1].with_doubts(end)]
    page.goto(f"/items/{held(home, [tones], songs).id}")
    said = page.locator("#said")

    press(page, "n")
    expect(said).to_have_text(f"Doubt 1 of 3: {hole.words}")
    page.get_by_role("button", name="Next doubt").click()
    expect(said).to_have_text("Doubt 2 of 3: It has no title.")
    expect(page.locator("#edge")).to_contain_text("Start of song 3")
    press(page, "n")
    expect(page.locator("#edge")).to_contain_text("End of song 3")
    # It plays across the place, and comes back to it.
    expect(page.locator("#playhead")).to_have_value(re.compile(r"0:1[345]\.\d"))
    expect(page.locator("[data-do=play]")).to_contain_text("Play")
    expect(page.locator("#playhead")).to_have_value("0:16.0")
    press(page, "n")
    expect(said).to_contain_text("Doubt 1 of 3")
    press(page, "p", "p")
    expect(said).to_contain_text("Doubt 2 of 3")

    press(page, "ArrowRight", "n")  # The song is still unnamed, but that has been seen.
    expect(said).to_have_text(f"Doubt 1 of 2: {hole.words}")
    press(page, "x", "n", "r", *"Named", "Enter", "n")
    expect(said).to_contain_text("No doubts are left")


# The second that the picture's bars say, the playhead, and whether the picture is moving.
SHOWN = """() => {
    const video = document.querySelector("#picture");
    if (video.seeking || video.readyState < 2 || video.matches(".late")) return null;
    const canvas = new OffscreenCanvas(12, 1).getContext("2d");
    canvas.imageSmoothingEnabled = false;
    canvas.drawImage(video, 0, 0, 12, 1);
    const bars = canvas.getImageData(0, 0, 12, 1).data.filter((_, n) => n % 4 === 1);
    const [minutes, seconds] = document.querySelector("#playhead").value.split(":").map(Number);
    const frame = bars.reduce((sum, bar, n) => sum + (bar > 128) * 2 ** n, 0);
    return { shown: frame / 25, at: minutes * 60 + seconds, isMoving: !video.paused };
}"""


def picture_when(page, holds):
    return eventually(lambda: (now := page.evaluate(SHOWN)) and holds(**now) and now)


def test_the_picture_plays_with_the_sound_and_rests_on_the_frame_that_is_cut(page, home, tmp_path):
    parts = [
        make_recording(tmp_path / "1.flv", 12),
        make_recording(tmp_path / "2.ts", 12, since=30, video=HEVC, size="320x180"),
    ]
    page.goto(f"/items/{held(home, parts, duration_ms=24_000).id}")
    for start_ms in (3300, 17_500):
        clip = cutting.cut(Timeline.of(parts), start_ms, start_ms + 500, tmp_path / "clip")
        first = seen(clip)[0][1]
        go_to(page, str(start_ms / 1000))
        picture_when(page, lambda shown, at, isMoving, first=first: abs(shown - first) < 0.05)
    skipped = first - 17.5

    go_to(page, "2")
    press(page, "Space")

    # It goes on across its pieces, and well into the second file, since it may lead the sound.
    picture_when(page, lambda shown, at, isMoving: isMoving and at > 2 and abs(shown - at) < 0.2)
    picture_when(
        page, lambda shown, at, isMoving: isMoving and at > 13 and abs(shown - skipped - at) < 0.2
    )
    assert page.evaluate("picture.getVideoPlaybackQuality().totalVideoFrames") > 100
    press(page, "Space")
    picture_when(page, lambda shown, at, isMoving: not isMoving and abs(shown - skipped - at) < 0.2)


def test_a_recording_of_sound_alone_plays_without_a_picture(page, home, tmp_path):
    page.goto(f"/items/{held(home, [make_recording(tmp_path / 'a.m4a', 20, video=None)]).id}")

    press(page, "Space")

    expect(page.locator("#playhead")).to_have_value(re.compile(r"0:(0[3-9]|[12]\d)\.\d"))
    expect(page.locator("#picture")).to_be_hidden()
    expect(page.locator("#silence")).to_be_hidden()


def test_a_list_that_cannot_be_used_is_refused_and_nothing_changes(console, home, tones):
    item, fine = held(home, [tones]), {"start_ms": 1000, "end_ms": 4000}
    before = stored(home, item)
    text = Path(before.files["songs_txt"]).read_text()

    for songs, cause in (
        ([fine, {"start_ms": 9000, "end_ms": 5000}], "Song 2 must end"),
        ([fine | {"end_ms": 21_000}], "ends at 0:00:20"),
        ([fine | {"start_ms": -1}], "outside the recording"),
        ([fine, fine], "same times"),
        ([fine | {"title": "长" * 201}], "Shorten it"),
        ([{"start_ms": "soon"}], "JSON list"),
    ):
        assert cause in problem(approve(console, home, item, songs))
    with home.store.write() as tx:
        leases.claim(tx, item.kind.table, item.id, "a run", 600, mine=True)
    assert "is running" in problem(approve(console, home, item, [fine]))

    assert (stored(home, item), Path(before.files["songs_txt"]).read_text()) == (before, text)


def test_what_is_approved_is_stored_exactly_and_is_what_songs_txt_says(home, tones):
    item, chance = held(home, [tones]), random.Random(9)
    words = ["晴天", "#1", "|", '"', "3:05", "-", "(80% sure)", "artist:", "《a》", "12", ","]
    for _ in range(40):
        cuts = [
            review.Cut(
                start_ms=second * 1000 + chance.choice((0, 1, 400, 999)),
                end_ms=second * 1000 + chance.choice((2000, 2500, 5000)),
                title=" ".join(chance.sample(words, chance.randrange(4))) or None,
                artist=chance.choice([None, *words]),
            )
            for second in sorted(chance.sample(range(15), chance.randrange(5)))
        ]

        review.approve(home, item, cuts, review.current_set_list(stored(home, item)).version)

        stream = stored(home, item)
        for songs in (stream.songs, review.current_set_list(stream).songs):
            assert [review.Cut(**song.model_dump()) for song in songs] == cuts
    assert not list((home.results / item.id).glob("songs-before-*"))


def test_sound_and_pictures_come_from_the_items_own_recording(console, home, tones, tmp_path):
    (copy := tmp_path / "copy.flv").write_bytes(tones.read_bytes())
    item = held(home, [copy])
    here = f"/items/{item.id}"

    (piece := tmp_path / "piece.wav").write_bytes(console.get(f"{here}/sound/1").content)
    (still := tmp_path / "still.jpg").write_bytes(console.get(f"{here}/still/13000").content)

    assert [second_heard(sound_in(piece), at) for at in (0.2, 9.7)] == [10, 19]
    assert seen(still)[0][1] == pytest.approx(13, abs=0.1)
    for path in ("sound/3", "video/5", "still/20001", "clips/0", "clips/1", "clips/..%2Fsongs.txt"):
        assert console.get(f"{here}/{path}").status_code == 404
    copy.rename(tmp_path / "moved.flv")
    assert "has been moved" in problem(console.get(f"{here}/sound/0"))


def test_ffmpeg_ends_with_its_request(console, home, tones, tmp_path, monkeypatch):
    (slow := tmp_path / "ffmpeg").write_text('#!/bin/sh\necho $$ > "$0.pid"\nexec sleep 600\n')
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    browser, told = HTTPConnection(console.url.removeprefix("http://")), slow.with_suffix(".pid")
    browser.request("GET", f"/items/{held(home, [tones]).id}/video/0")
    ffmpeg = psutil.Process(int(eventually(lambda: told.exists() and told.read_text())))
    assert ffmpeg.is_running()

    browser.close()

    assert eventually(lambda: not ffmpeg.is_running())


def test_fragments_sound_as_they_do_when_joined(tmp_path):
    paths = [make_recording(tmp_path / f"{since}.ts", 3, since=since) for since in (0, 30)]
    joined = cutting.join(paths, tmp_path / "joined")
    heard = []
    for files in (paths, [joined]):
        (piece := tmp_path / "piece.wav").write_bytes(
            RecordingPreview(Timeline.of(files)).sound(2000, 7000)
        )
        sound = sound_in(piece)
        heard.append([second_heard(sound, at) for at in (0.5, 0.85, 1.2, 1.85, 2.2, 4.5)])

    assert heard == [[2, 2, 30, 30, 31, None]] * 2


def test_the_page_says_what_is_not_found_yet_and_what_is_on_bilibili(console, home, tones):
    item = commands.submit(home, StreamRequest(path=[tones]))
    text = console.get(f"/items/{item.id}").text
    assert (text.count('id="step-'), 'id="editor"' in text, 'id="posts' in text) == (
        8,
        False,
        False,
    )
    early = console.post(f"/items/{item.id}/approve", data={"songs": "[]"})
    assert "not been found yet" in problem(early)

    with home.store.write() as tx:
        lifecycle.save(tx, item.id, bvid="BV1xx411c7mD")

    assert "already on Bilibili, as BV1xx411c7mD" in console.get(f"/items/{item.id}").text
