"""Upload the video's cover: the user's own image, or a frame of the first song."""

import base64
import hashlib
import tempfile
from pathlib import Path

from resources.frozen import Frozen
from resources.publishers.bilibili.api import Api
from resources.publishers.bilibili.options import wrong_setting
from resources.publishers.publisher import Publication


class _Stored(Frozen):
    url: str


def cover_key(own: Path) -> str:
    return hashlib.sha256(_read(own)).hexdigest()


def upload_cover(api: Api, release: Publication, own: Path | None) -> str:
    """Upload the cover and return its URL. Repeating this has no visible effect."""
    jpeg = _read(own) if own else _frame(api, release)
    cover = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return api.post_form(_Stored, f"{api.member}/x/vu/web/cover/up", cover=cover).url


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if (start := file.read(2)) != b"\xff\xd8":
                raise wrong_setting("cover", f"{path} is not a JPEG")
            return start + file.read()
    except OSError as error:
        raise wrong_setting("cover", f"{path} cannot be read ({error.strerror})") from None


def _frame(api: Api, release: Publication) -> bytes:
    from resources.media import probing, tagging

    song = probing.probe(release.tracks[0].clip if release.tracks else release.songs_only)
    with tempfile.TemporaryDirectory() as scratch:
        out, middle_ms = Path(scratch, "cover.jpg"), (song.duration_ms or 0) // 2
        return tagging.cover(
            song, middle_ms, out, lambda _: api.connection.report_progress()
        ).read_bytes()
