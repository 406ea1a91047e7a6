"""Build a video's fields, parts and set list, within the site's limits."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from resources import clock
from resources.frozen import Frozen
from resources.publishers.bilibili import text
from resources.publishers.bilibili.options import BilibiliOptions, wrong_setting
from resources.publishers.publisher import Publication

_TITLE_UNITS = 80
_DESCRIPTION_UNITS = 2000
_SOURCE_UNITS = 200
_TAG_UNITS = 20
_COMMENT_UNITS = 1000
_MOST_PARTS = 100


class VideoPart(Frozen):
    file: Path
    title: str


class VideoMetadata(Frozen):
    """What is posted. `fields` are sent as is; the first comment is pinned, the rest reply."""

    fields: dict[str, Any]
    parts: tuple[VideoPart, ...]
    comments: tuple[str, ...]


def build_metadata(release: Publication, options: BilibiliOptions) -> VideoMetadata:
    values = {
        "title": release.title,
        "streamer": release.streamer or "",
        "room": release.room or "",
        "date": release.day or "",
        "count": str(len(release.tracks)),
        "songs": "\n".join(track.credited for track in release.tracks),
    }
    fields = _fields(options, values)
    whole = VideoPart(file=release.songs_only, title=fields["title"])
    parts = _song_parts(release, options, values) if options.parts else [whole]
    rows = (
        f"{f'{number}#00:00' if options.parts else _jump_link(track.at_ms)} {track.credited}"
        for number, track in enumerate(release.tracks, 1)
    )
    comments = text.pages(rows, _COMMENT_UNITS)
    return VideoMetadata(fields=fields, parts=tuple(parts), comments=tuple(comments))


def _fields(options: BilibiliOptions, values: Mapping[str, str]) -> dict[str, Any]:
    tags = (
        text.line(re.sub("[,，]", " ", tag.format_map(values)), _TAG_UNITS) for tag in options.tags
    )
    source = "" if options.original else options.source.format_map(values)
    fields: dict[str, Any] = {
        "title": text.line(options.title.format_map(values), _TITLE_UNITS),
        "desc": text.paragraphs(options.description.format_map(values), _DESCRIPTION_UNITS),
        "tag": ",".join(dict.fromkeys(filter(None, tags))),
        "tid": options.category,
        "copyright": 1 if options.original else 2,
        "source": text.line(source, _SOURCE_UNITS),
        "is_only_self": int(options.private),
        "desc_format_id": 0,
        "dynamic": "",
        "recreate": -1,
        "subtitle": {"open": 0, "lan": ""},
    }
    needed = {
        "title": fields["title"],
        "tags": fields["tag"],
        "source": options.original or fields["source"],
    }
    for name, filled in needed.items():
        if not filled:
            raise wrong_setting(name, "it comes out empty for this recording")
    if options.publish_after_hours:
        fields["dtime"] = round(clock.now().timestamp() + options.publish_after_hours * 3600)
    return fields


def _song_parts(
    release: Publication, options: BilibiliOptions, values: Mapping[str, str]
) -> list[VideoPart]:
    if not 1 <= len(release.tracks) <= _MOST_PARTS:
        cause = f"a video takes 1 to {_MOST_PARTS} parts, and there are {len(release.tracks)} songs"
        raise wrong_setting("parts", cause)
    parts = []
    for number, track in enumerate(release.tracks, 1):
        song = {"number": f"{number:02}", "song": track.title, "artist": track.artist or ""}
        title = text.line(options.part_title.format_map({**values, **song}), _TITLE_UNITS)
        parts.append(VideoPart(file=track.clip, title=title or song["number"]))
    return parts


def _jump_link(ms: int) -> str:
    # Rounded up, or the link would land in the last moment of the song before.
    minutes, seconds = divmod(-(-ms // 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes:02}:{seconds:02}"
