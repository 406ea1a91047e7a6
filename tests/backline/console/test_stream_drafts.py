"""No edit of a stream's songs is lost to another tab, another device or a changed songs.txt."""

from pathlib import Path

import pytest

from pipelines.stream_clips import lifecycle, review
from pipelines.stream_clips.doubts import Doubt
from tests.backline.console.streams import HOSTILE, SONGS, held, press, problem, rows, stored

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)


@pytest.fixture
def item(home, tones):
    return held(home, [tones])


@pytest.fixture
def device(browser, console, item):
    """Gives a new browser profile each time, as a function that opens the stream in a tab."""
    contexts, problems = [], []

    def device():
        contexts.append(context := browser.new_context(base_url=console.url))
        context.on("weberror", lambda found: problems.append(found.error))
        context.route("**/video/*", lambda route: route.fulfill(status=204))

        def tab():
            (page := context.new_page()).goto(f"/items/{item.id}")
            return page

        return tab

    yield device
    for context in contexts:
        context.close()
    assert problems == []


def put(page, label, text):
    page.get_by_label(label).fill(text)
    press(page, "Enter")


def approved(page, home, item):
    press(page, "Control+Enter")
    expect(page.locator("#said")).to_have_text("Approved.")
    return [(song.start_ms, song.end_ms, song.title) for song in stored(home, item).songs]


def test_two_tabs_share_their_edits_and_each_undoes_only_its_own(device, home, item):
    tab = device()
    one, two = tab(), tab()

    put(one, "Title of song 1", "One")
    put(two, "Title of song 2", "Two")
    put(two, "End of song 1", "7")

    expect(one.get_by_label("End of song 1")).to_have_value("0:07.0")
    one.reload()
    assert rows(one) == rows(two) == [["0:02.4", "0:07.0", "One"], ["0:11.0", "0:16.0", "Two"]]
    put(one, "Start of song 1", "3")
    press(two, "z")
    expect(one.get_by_label("End of song 1")).to_have_value("0:08.0")
    assert approved(one, home, item) == [(3000, 8000, "One"), (11_000, 16_000, "Two")]
    expect(two.locator("#unsaved")).to_be_empty()
    put(two, "Title of song 2", "Later")
    assert approved(two, home, item) == [(3000, 8000, "One"), (11_000, 16_000, "Later")]


def test_a_title_being_typed_outlasts_the_drop_of_its_song_in_another_tab(device, home, item):
    tab = device()
    one, two = tab(), tab()
    one.get_by_label("Title of song 1").fill("Half typ")

    press(two, "x")
    one.keyboard.type("ed")
    press(one, "Enter")

    for page in (one, two):
        expect(page.locator("#conflicts")).to_contain_text("Half typed")
        expect(page.locator("#approve button")).to_be_disabled()
    two.get_by_role("button", name="Keep mine").click()
    assert approved(two, home, item) == [(2400, 8000, "Half typed"), (11_000, 16_000, None)]


def test_an_approval_from_an_outdated_list_is_refused_and_then_has_both_edits(device, home, item):
    phone, laptop = device()(), device()()
    phone.route(f"**/items/{item.id}", lambda route: route.fulfill(status=304))  # It sleeps.
    put(phone, "Title of song 2", "Phone")
    put(laptop, "End of song 2", "15")
    approved(laptop, home, item)

    press(phone, "Control+Enter")

    expect(phone.locator("#approve .problem")).to_contain_text("changed elsewhere")
    assert stored(home, item).songs[1].title is None
    phone.unroute_all()
    expect(phone.locator("#said")).to_contain_text("changed elsewhere")
    assert approved(phone, home, item) == [(2400, 8000, HOSTILE), (11_000, 15_000, "Phone")]


def test_a_list_that_changed_during_typing_is_shown_before_it_is_approved(device, home, item):
    page = device()()
    version = page.get_attribute("#listed", "data-version")
    page.get_by_label("Title of song 2").fill("Mine")
    Path(stored(home, item).files["songs_txt"]).write_text("0:11 - 0:15")
    expect(page.locator("#listed")).not_to_have_attribute("data-version", version)

    press(page, "Control+Enter")

    assert rows(page) == [["0:11.0", "0:15.0", "Mine"]]
    assert "changed elsewhere" in page.inner_text("#said")
    assert page.get_attribute("#approve", "aria-busy") is None
    assert stored(home, item).songs == SONGS


def test_a_draft_meets_an_edited_songs_txt_and_the_person_chooses(device, home, item):
    tab = device()
    page = tab()
    put(page, "Title of song 1", "Mine")
    put(page, "Title of song 2", "Also mine")
    page.close()
    path, text = (
        Path(stored(home, item).files["songs_txt"]),
        "# note\n0:01 - 0:08 Typed\n0:11 - 0:16",
    )
    path.write_text(text)

    page = tab()

    assert rows(page) == [["0:01.0", "0:08.0", "Mine"], ["0:11.0", "0:16.0", "Also mine"]]
    expect(page.locator("#conflicts p")).to_have_count(1)
    page.get_by_role("button", name="Take the other").click()
    assert approved(page, home, item) == [(1000, 8000, "Typed"), (11_000, 16_000, "Also mine")]
    (kept,) = path.parent.glob("songs-before-*.txt")
    assert kept.read_text() == text


def test_a_doubt_that_the_page_did_not_show_is_not_approved(console, home, item):
    version = review.current_set_list(stored(home, item)).version
    with home.store.write() as tx:
        lifecycle.save(tx, item.id, songs=[SONGS[0].with_doubts(Doubt(code="hole")), SONGS[1]])

    reply = console.post(f"/items/{item.id}/approve", data={"songs": "[]", "version": version})

    assert "changed elsewhere" in problem(reply)
    assert stored(home, item).approvals is None


# Two people make seeded edits to one list. Returns each title that is neither kept nor asked about.
LOST_IN_A_MERGE = """async () => {
    const edits = await import("/static/stream-edits.js");
    const { cuts, merge } = await import("/static/stream-merge.js");
    const recording = { duration: 600_000, shortest: 1000 };
    let [seed, typed] = [7, 0];
    const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
    function edited(songs) {
        for (let n = below(5); n > 0 && songs.length; n--) {
            const [song, ms] = [songs[below(songs.length)], below(recording.duration)];
            const side = ["start_ms", "end_ms"][below(2)];
            const rename = () => edits.change(songs, song, { title: `typed ${++typed}` });
            const to = song[side] + below(40_000) - 20_000;
            const move = () => edits.move(songs, song, side, to, recording);
            const others = [edits.drop, edits.join].map((edit) => () => edit(songs, song));
            const placed = [edits.split, edits.add].map((edit) => () => edit(songs, ms, recording));
            try {
                songs = [rename, rename, move, ...others, ...placed][below(7)]();
            } catch (error) {
                if (!(error instanceof edits.Refusal)) throw error;
            }
        }
        return songs;
    }
    const base = [0, 1, 2, 3].map((key) => (
        { key, start_ms: key * 150_000, end_ms: key * 150_000 + 90_000, title: null, artist: null }
    ));
    const lost = [];
    for (let round = 0; round < 2000; round++) {
        const [mine, theirs] = [edited(base), edited(base)];
        const { songs, conflicts } = merge(base, mine, theirs);
        const kept = [...songs, ...conflicts.map((each) => each.theirs)].map((song) => song?.title);
        lost.push(...[...mine, ...theirs].filter(({ title }) => title && !kept.includes(title)));
        lost.push(...songs.filter((song) => song.start_ms >= song.end_ms));
        for (const sides of [[mine, base], [base, mine], [mine, mine]]) {
            const alone = merge(base, ...sides);
            if (cuts(alone.songs) !== cuts(mine) || alone.conflicts.length) lost.push(mine);
        }
    }
    return lost;
}"""


def test_a_merge_keeps_or_asks_about_every_title(device):
    assert device()().evaluate(LOST_IN_A_MERGE) == []
