"""The study sheet: one HTML file that loads nothing from anywhere else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2

from pipelines.song_analysis.exports.sheet.audio import data_url
from pipelines.song_analysis.exports.sheet.page import lay_out
from pipelines.song_analysis.exports.timing import clock
from pipelines.song_analysis.result import Song


def to_html(song: Song, audio: Path | None = None) -> str:
    return _template().render(song=song, page=lay_out(song), audio=audio and data_url(audio))


@cache
def _template() -> jinja2.Template:
    markup, style, script = (
        files(__name__).joinpath(f"sheet.{kind}").read_text(encoding="utf-8")
        for kind in ("html", "css", "js")
    )
    # Only this style and this script may run, should any text ever slip past the escaping.
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "media-src data:; img-src data:; base-uri 'none'; form-action 'none'"
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["clock"] = clock
    return environment.from_string(markup, {"style": style, "script": script, "policy": policy})


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
