"""Build a video's fields, parts and set list from the settings, within the site's limits."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from resources import clock
from resources.errors import WorkError
from resources.frozen import Frozen
from resources.publishers.publisher import Collection, Publication, PublishedSong, untitled_label
from resources.settings import SETTINGS_FILE
from resources.translation import _

_OF_STREAM = ("title", "streamer", "room", "date", "count", "songs")
_OF_SONG = (*_OF_STREAM, "number", "song", "artist")

_SONG_TITLE = "【歌切】{streamer}《{song}》{date}"
_TITLE_UNITS = 80
_DESCRIPTION_UNITS = 2000
_SOURCE_UNITS = 200
_TAG_UNITS = 20
_COMMENT_UNITS = 1000
_MOST_PARTS = 100
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_JOINER = "\u200d"
# Skin tones, the letters of a regional flag, spelled-out Hangul, and half-width voicing marks.
_MODIFIER = re.compile(r"[\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f\u1160-\u11ff\uff9e\uff9f]")
_FLAG_LETTERS = re.compile(r"[\U0001f1e6-\U0001f1ff]+")


def _validate_template(names: tuple[str, ...], template: str) -> str:
    for _text, name, spec, conversion in Formatter().parse(template):
        if name is not None and (name not in names or spec or conversion):
            known = ", ".join(f"{{{each}}}" for each in names)
            raise ValueError(_("the only placeholders are {names}", names=known))
    return template


def _placeholders(*templates: str) -> set[str]:
    return {name for each in templates for _text, name, *_rest in Formatter().parse(each) if name}


_Template = Annotated[str, AfterValidator(partial(_validate_template, _OF_STREAM))]
_SongTemplate = Annotated[str, AfterValidator(partial(_validate_template, _OF_SONG))]


class BilibiliOptions(Frozen):
    """The `[bilibili]` settings. The manual's Bilibili guide explains each."""

    model_config = ConfigDict(extra="forbid")

    title: _SongTemplate = "【歌切】{streamer} {date} {title}"
    description: _SongTemplate = "{streamer} {date} {title}"
    tags: tuple[_SongTemplate, ...] = Field(
        ("翻唱", "歌切", "{streamer}"), min_length=1, max_length=10
    )
    untitled: str | None = None
    category: int = Field(31, gt=0)
    human_type2: int | None = Field(None, gt=0)
    cover: Path | None = None
    original: bool = True
    source: _Template = ""
    private: bool = False
    publish_after_hours: float | None = Field(None, gt=4, le=15 * 24)
    per_song: bool = False
    parts: bool = False
    part_title: _SongTemplate = "{number} {song}"
    part_pause_seconds: float = Field(200, ge=0, le=86_400)
    collection_a: int | str | None = None
    collection_b: int | str | None = None

    @model_validator(mode="before")
    @classmethod
    def _tags_in_one_string(cls, table: dict[str, Any]) -> dict[str, Any]:
        tags = table.get("tags")
        return table | {"tags": re.split("[,，]", tags)} if isinstance(tags, str) else table

    @model_validator(mode="before")
    @classmethod
    def _default_title_of_a_song(cls, table: dict[str, Any]) -> dict[str, Any]:
        return {"title": _SONG_TITLE} | table if table.get("per_song") else table

    @model_validator(mode="after")
    def _templates_fit_the_kind_of_video(self) -> Self:
        if self.per_song and self.parts:
            raise ValueError(_("choose one of `per_song` and `parts`"))
        if self.per_song and "song" not in _placeholders(self.title):
            raise ValueError(_("with `per_song = true`, the `title` needs {song}"))
        templates = {"title": [self.title], "description": [self.description], "tags": self.tags}
        for name, texts in templates.items():
            if not self.per_song and (found := _placeholders(*texts) - set(_OF_STREAM)):
                problem = _("{placeholder} in `{name}` needs `per_song = true`")
                raise ValueError(problem.format(placeholder=f"{{{min(found)}}}", name=name))
        return self

    @model_validator(mode="after")
    def _a_repost_names_its_source(self) -> Self:
        if not self.original and not self.source.strip():
            raise ValueError("`original = false` needs a `source`")
        return self

    def collection(self, which: Collection) -> int | str | None:
        """Return the collection's id or title. An empty title turns it off for one streamer."""
        return (self.collection_a if which == "a" else self.collection_b) or None


def options_for(table: Mapping[str, Any], release: Publication | None = None) -> BilibiliOptions:
    """Return this streamer's options. All streamers' tables are validated, to fail early."""
    shared = dict(table)
    streamers = shared.pop("streamers", {})
    if not isinstance(streamers, dict) or not all(isinstance(t, dict) for t in streamers.values()):
        raise wrong_setting("streamers", 'write each as a table, [bilibili.streamers."Name"]')
    default = _validated(shared, "")
    own = {
        name.strip().casefold(): _validated(shared | overrides, f'streamers."{name}".')
        for name, overrides in streamers.items()
    }
    names = (release.streamer, release.room) if release else ()
    keys = (name.strip().casefold() for name in names if name)
    return next((own[key] for key in keys if key in own), default)


def wrong_setting(field: str, cause: str) -> WorkError:
    name = f"bilibili.{field}".rstrip(".")
    return WorkError(
        "bad_settings", f"The setting {name} is wrong: {cause}. Correct it in {SETTINGS_FILE}."
    )


def _validated(table: dict[str, Any], prefix: str) -> BilibiliOptions:
    try:
        return BilibiliOptions.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        unknown = problem["type"] == "extra_forbidden"
        cause = "there is no such setting" if unknown else problem["msg"]
        field = "".join(map(str, problem["loc"][:1]))
        raise wrong_setting(prefix + field, cause.removeprefix("Value error, ")) from None


class VideoPart(Frozen):
    file: Path
    title: str


class VideoMetadata(Frozen):
    """What is posted. `fields` are sent as is; the first comment is pinned, the rest reply."""

    fields: dict[str, Any]
    parts: tuple[VideoPart, ...]
    comments: tuple[str, ...]


def build_metadata(
    release: Publication, options: BilibiliOptions, number: int | None = None
) -> VideoMetadata:
    """Build the songs-only video, or the video of the song with this number."""
    if options.per_song != (number is not None):
        cause = "it was changed after this recording began to be posted"
        raise wrong_setting("per_song", cause)
    release = _with_labels(release, options)
    values = {
        "title": release.title,
        "streamer": release.streamer or "",
        "room": release.room or "",
        "date": release.day or "",
        "count": str(len(release.tracks)),
        "songs": "\n".join(track.credited for track in release.tracks),
    }
    if number is not None:
        return _song_video(release, options, values, number)
    fields = _fields(options, values)
    whole = VideoPart(file=release.songs_only, title=fields["title"])
    parts = _song_parts(release, options, values) if options.parts else [whole]
    rows = (
        f"{f'{number}#00:00' if options.parts else _jump_link(track.at_ms)} {track.credited}"
        for number, track in enumerate(release.tracks, 1)
    )
    comments = fit_pages(rows, _COMMENT_UNITS)
    return VideoMetadata(fields=fields, parts=tuple(parts), comments=tuple(comments))


def _with_labels(release: Publication, options: BilibiliOptions) -> Publication:
    """Label the songs that have no title, in the language of the title's template."""
    words = "".join(text for text, *_rest in Formatter().parse(options.title))
    label = options.untitled or untitled_label(words, release.title)
    tracks = tuple(
        track if track.is_named else track.model_copy(update={"title": f"{label} {track.number}"})
        for track in release.tracks
    )
    return release.model_copy(update={"tracks": tracks})


def _song_video(
    release: Publication, options: BilibiliOptions, values: Mapping[str, str], number: int
) -> VideoMetadata:
    *earlier, track = (each for each in release.tracks if each.number <= number)

    def fields_of(song: PublishedSong) -> dict[str, Any]:
        return _fields(options, {**values, **_song_values(song)})

    fields = fields_of(track)
    # The site refuses a repeated title, and a song may be sung twice.
    if repeats := sum(fields_of(each)["title"] == fields["title"] for each in earlier):
        suffix = f" ({repeats + 1})"
        fields["title"] = fit_line(fields["title"], _TITLE_UNITS - len(suffix)) + suffix
    part = VideoPart(file=track.clip, title=fields["title"])
    return VideoMetadata(fields=fields, parts=(part,), comments=())


def _song_values(track: PublishedSong) -> dict[str, str]:
    return {"number": f"{track.number:02}", "song": track.title, "artist": track.artist or ""}


def _fields(options: BilibiliOptions, values: Mapping[str, str]) -> dict[str, Any]:
    tags = (
        fit_line(re.sub("[,，]", " ", tag.format_map(values)), _TAG_UNITS) for tag in options.tags
    )
    source = "" if options.original else options.source.format_map(values)
    fields: dict[str, Any] = {
        "title": fit_line(options.title.format_map(values), _TITLE_UNITS),
        "desc": fit_paragraphs(options.description.format_map(values), _DESCRIPTION_UNITS),
        "tag": ",".join(dict.fromkeys(filter(None, tags))),
        "tid": options.category,
        "copyright": 1 if options.original else 2,
        "source": fit_line(source, _SOURCE_UNITS),
        "is_only_self": int(options.private),
        "desc_format_id": 0,
        "dynamic": "",
        "recreate": -1,
        "subtitle": {"open": 0, "lan": ""},
    }
    needed = {"title": fields["title"], "tags": fields["tag"]}
    needed["source"] = options.original or fields["source"]
    for name, filled in needed.items():
        if not filled:
            raise wrong_setting(name, "it comes out empty for this recording")
    if options.human_type2:
        fields["human_type2"] = options.human_type2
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
    for track in release.tracks:
        song = _song_values(track)
        title = fit_line(options.part_title.format_map({**values, **song}), _TITLE_UNITS)
        parts.append(VideoPart(file=track.clip, title=title or song["number"]))
    return parts


def _jump_link(ms: int) -> str:
    # Rounded up, or the link would land in the last moment of the song before.
    minutes, seconds = divmod(-(-ms // 1000), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes:02}:{seconds:02}"


def utf16_units(text: str) -> int:
    """Return the length as the site counts it."""
    return len(text.encode("utf-16-le")) // 2


def fit_line(text: str, limit: int) -> str:
    return fit_paragraphs(" ".join(_UNPRINTABLE.sub(" ", text).split()), limit)


def fit_paragraphs(text: str, limit: int) -> str:
    """The text, or as many of its whole characters as fit before an ellipsis."""
    text = _UNPRINTABLE.sub("", text).strip()
    if utf16_units(text) <= limit:
        return text
    end = len(text.encode("utf-16-le")[: 2 * (limit - 1)].decode("utf-16-le", errors="ignore"))
    while end and _is_inside_a_character(text, end):
        end -= 1
    return text[:end].rstrip() + "…"


def fit_pages(lines: Iterable[str], limit: int) -> list[str]:
    """The lines in as few texts as the limit allows. No line is divided between two."""
    texts: list[str] = []
    for fitted in (fit_line(each, limit) for each in lines):
        if texts and utf16_units(joined := f"{texts[-1]}\n{fitted}") <= limit:
            texts[-1] = joined
        else:
            texts.append(fitted)
    return texts


def _is_inside_a_character(text: str, at: int) -> bool:
    return (
        _JOINER in text[at - 1 : at + 1]
        or unicodedata.category(text[at]).startswith("M")
        or bool(_MODIFIER.match(text[at]))
        or any(
            run.start() < at < run.end() and (at - run.start()) % 2
            for run in _FLAG_LETTERS.finditer(text, 0, at + 1)
        )
    )
