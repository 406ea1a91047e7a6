"""The `[bilibili]` table of the settings, with one streamer's overrides applied."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from resources.errors import WorkError
from resources.frozen import Frozen
from resources.publishers.publisher import Collection, Publication
from resources.settings import SETTINGS_FILE

_OF_STREAM = ("title", "streamer", "room", "date", "count", "songs")
_OF_SONG = (*_OF_STREAM, "number", "song", "artist")


def _validate_template(names: tuple[str, ...], template: str) -> str:
    for _, name, spec, conversion in Formatter().parse(template):
        if name is not None and (name not in names or spec or conversion):
            known = ", ".join(f"{{{each}}}" for each in names)
            raise ValueError(f"the only placeholders are {known}")
    return template


_Template = Annotated[str, AfterValidator(partial(_validate_template, _OF_STREAM))]
_SongTemplate = Annotated[str, AfterValidator(partial(_validate_template, _OF_SONG))]


class BilibiliOptions(Frozen):
    """The `[bilibili]` settings. The manual's Bilibili guide explains each."""

    model_config = ConfigDict(extra="forbid")

    title: _Template = "【歌切】{streamer} {date} {title}"
    description: _Template = "{streamer} {date} {title}"
    tags: tuple[_Template, ...] = Field(("翻唱", "歌切", "{streamer}"), min_length=1, max_length=10)
    category: int = Field(31, gt=0)
    cover: Path | None = None
    original: bool = True
    source: _Template = ""
    private: bool = False
    publish_after_hours: float | None = Field(None, gt=4, le=15 * 24)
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

    @model_validator(mode="after")
    def _a_repost_names_its_source(self) -> Self:
        if not self.original and not self.source.strip():
            raise ValueError("`original = false` needs a `source`")
        return self

    def collection(self, which: Collection) -> int | str | None:
        """Return the collection's id or title. An empty title turns it off for one streamer."""
        return (self.collection_a if which == "a" else self.collection_b) or None


def options_for(table: Mapping[str, Any], release: Publication) -> BilibiliOptions:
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
    keys = (key.strip().casefold() for key in (release.streamer, release.room) if key)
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
