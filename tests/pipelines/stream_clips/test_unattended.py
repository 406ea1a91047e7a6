"""From a recorder to publication under the real `up`, with no command typed."""

from pathlib import Path

import httpx2
import pytest

from tests.support.driver import eventually
from tests.support.fakes.recorders import bililive_event
from tests.support.fakes.webhook import Webhook
from tests.support.recordings import record_sound
from tests.support.shared_data import shared_data

PROFILE = """
recorder_folders = ["recorder"]

[streamers.Miku]
publish = ["folder", "bilibili"]
language = "en"
"""
# Each fragment's sound, its start in seconds, and its chat.
FRAGMENTS = (
    ("speech/libri_198-209-0000.ogg", 0, {3: "点歌 Fancy Pants", 5: "点歌 晴天"}),
    ("song/mr_fancy_pants.mp3", 14, {20: "《Fancy Pants》好听", 30: "下一首唱《晴天》吧"}),
    ("speech/libri_3436-172162-0000.ogg", 93, {}),
)


def write_chat(path, messages):
    rows = (
        f'<d p="{at},1,25,16777215,0,0,{at},0" user="viewer{at}">{text}</d>'
        for at, text in messages.items()
    )
    path.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n<i>{"".join(rows)}</i>')


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("whisper")
def test_a_sure_broadcast_is_posted_once_and_a_doubtful_one_waits_and_notifies(
    backline, home, site, tmp_path, monkeypatch
):
    audio, site.review_polls = shared_data("data/audio"), 1
    (tmp_path / "recorder" / "123-Miku").mkdir(parents=True)
    (home.inbox / "streams" / "456-Miku").mkdir(parents=True)
    (home.path / "backline.toml").write_text(PROFILE)
    monkeypatch.setenv("BACKLINE_BILIBILI", '{"collection_b": "Songs"}')

    with Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        address = f"http://127.0.0.1:{backline.up().console_port}/webhooks/bililiverecorder"

        def tell(event, second, **data):
            body = bililive_event(event, second, **data)
            httpx2.post(address, json=body, timeout=60).raise_for_status()

        def broadcast(folder, room, fragments):
            for sound, second, chat in fragments:
                time = f"20261224-21{second // 60:02}{second % 60:02}"
                name = f"{room}-Miku/录制-{room}-{time}-001-歌回.flv"
                tell("FileOpening", second, file=name, RoomId=room)
                path = record_sound(folder / name, audio / sound, picture=len(fragments) > 1)
                write_chat(path.with_suffix(".xml"), chat)
                tell("FileClosed", second + 1, file=name, RoomId=room)
            tell("StreamEnded", 120, Streaming=False, RoomId=room)

        broadcast(tmp_path / "recorder", 123, FRAGMENTS)
        # This one has no picture, starts with its song, and nobody names it.
        broadcast(home.inbox / "streams", 456, [(FRAGMENTS[1][0], 0, {})])
        eventually(lambda: len(webhook.received) == 2, 500, every=0.5)

    told = {each["needs_person"]: each for each in webhook.received}
    sure, doubtful = (backline.show(told[needs]["id"]) for needs in (False, True))
    (song,), (video,) = sure["songs"], [archive for archive in site.archives if archive.fields]
    assert (sure["state"], len(sure["sources"]), sure["bvid"]) == (
        "collection_synced",
        3,
        video.bvid,
    )
    assert (song["title"], song["named_by"], song["doubts"]) == ("Fancy Pants", "chat", [])
    assert Path(sure["files"]["library"], "01 Fancy Pants.mp4").samefile(song["clip"])
    assert [comment.message for comment in site.comments] == ["00:00 Fancy Pants"]
    assert (site.episodes("Songs"), len(site.uploads)) == ([video.aid], 1)
    assert (doubtful["reason"], doubtful["awaiting_approval"]) == ("review", ["folder", "bilibili"])
    assert "visible to everyone" in told[True]["text"]
    assert len(backline.json("list").items) == 2
