"""Streams as detection leaves them, and ways to work their editor."""

import json
import re
from html import unescape

from pipelines.stream_clips import commands, lifecycle, review
from pipelines.stream_clips.records import FoundSong, Stream
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.song_detect import write_lists
from pipelines.stream_clips.states import (
    STREAM,
    STREAM_STEP,
    StepName,
    StreamState,
    StreamStepState,
)
from resources.store.machines import move

HOSTILE = "<img src=x onerror=\"alert(1)\"> '晴天' | 3:05"
SONGS = (
    FoundSong(start_ms=2400, end_ms=8000, confidence=0.9, title=HOSTILE, named_by="songbook"),
    FoundSong(start_ms=11_000, end_ms=16_000, confidence=0.4),
)


def held(
    home, paths, songs=SONGS, duration_ms=20_000, timeline=((0, 20_000, "singing"),), **options
):
    """A recording as detection leaves it for review, without the cost of detecting."""
    item = commands.submit(home, StreamRequest(path=paths, join=True, review=True, **options))
    with home.store.write() as tx:
        for name in (StepName.INGEST, StepName.TRANSCRIBE, StepName.SONG_DETECT):
            move(
                tx,
                STREAM_STEP,
                lifecycle.step_id(item.id, name),
                StreamStepState.PENDING,
                StreamStepState.RUNNING,
            )
            move(
                tx,
                STREAM_STEP,
                lifecycle.step_id(item.id, name),
                StreamStepState.RUNNING,
                StreamStepState.SUCCEEDED,
            )
        move(tx, STREAM, item.id, StreamState.CREATED, StreamState.RUNNING)
        move(tx, STREAM, item.id, StreamState.RUNNING, StreamState.SONGS_DETECTED)
        lifecycle.save(
            tx,
            item.id,
            songs=songs,
            duration_ms=duration_ms,
            timeline=[{"start_ms": a, "end_ms": b, "sound": sound} for a, b, sound in timeline],
            files=write_lists(home.results / item.id, songs),
            pause="review",
            available_at=None,
        )
    return item


def stored(home, item):
    with home.store.read() as tx:
        return Stream.load(tx, item.id)


def approve(console, home, item, songs):
    version = review.current_set_list(stored(home, item)).version
    form = {"songs": json.dumps(songs), "version": version}
    return console.post(f"/items/{item.id}/approve", data=form)


def problem(response):
    return unescape(re.search(r'id="problem".*?>(.*?)</p>', response.text, re.DOTALL)[1])


def rows(page):
    return page.evaluate(
        """[...document.querySelectorAll("#songs li")].map((row) =>
            ["start_ms", "end_ms", "title"].map((n) => row.querySelector(`[name=${n}]`).value))"""
    )


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def go_to(page, time):
    press(page, "t", *time, "Enter")
