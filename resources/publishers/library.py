"""A folder that any media player can open: tagged clips, set lists and playlists."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from resources.files import printable, safe_name, write_whole
from resources.publishers.publisher import Collection, Receipt, Release
from resources.watching import Watch, part_of

_PLAYLISTS = {"a": "Full streams.m3u8", "b": "Songs only.m3u8"}


class Library:
    """A folder for each streamer, and in it one for each stream."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def publish(self, release: Release, earlier: Receipt, watch: Watch) -> Receipt:
        from resources.media import cutting, probing, tagging

        folder = self._folder(release)
        folder.mkdir(parents=True, exist_ok=True)
        album = {"album": release.title, "album_artist": release.streamer, "date": _day(release)}

        made, cover, parts = [], folder / "cover.jpg", 2 * len(release.tracks)
        with tempfile.TemporaryDirectory() as scratch:
            for index, track in enumerate(release.tracks):
                picture = Path(scratch, "cover.jpg") if index else cover
                tagging.cover(
                    probing.probe(track.clip), cutting.duration_ms(track.clip) // 2, picture
                )
                made.append(folder / f"{track.name}{track.clip.suffix}")
                tags = _given(
                    title=track.title,
                    artist=release.streamer,
                    composer=track.artist,
                    track=f"{index + 1}/{len(release.tracks)}",
                    **album,
                )
                share = part_of(watch, index / parts, (index + 1) / parts)
                tagging.tag(track.clip, made[-1], tags, picture, watch=share)
        joined = folder / f"Songs only{release.songs_only.suffix}"
        tags = _given(title=release.title, artist=release.streamer, **album)
        chapters = [(track.at_ms, track.title) for track in release.tracks]
        tagging.tag(release.songs_only, joined, tags, cover, chapters, part_of(watch, 0.5, 1))

        owned = tuple(map(str, (*made, joined, cover)))
        for stale in map(Path, set(earlier.owned) - set(owned)):
            if stale.parent == folder:  # What went into another library is left there.
                stale.unlink(missing_ok=True)
        files = {"library": str(folder), "cover": str(cover), "published": str(joined)}
        return Receipt(files=files, owned=owned)

    def comment(self, release: Release, receipt: Receipt) -> Receipt:
        path = self._folder(release) / "Set list.txt"
        write_whole(path, release.set_list.encode())
        return _with_file(receipt, "set_list", path)

    def collect(self, collection: Collection, release: Release, receipt: Receipt) -> Receipt:
        playlist = self._folder(release).with_name(_PLAYLISTS[collection])
        # Relative where it can be, so that the library can be moved. Recordings are not copied.
        joined = os.path.relpath(receipt.files["published"], playlist.parent)
        entries = [f"./{joined}"] if collection == "b" else list(map(str, release.sources))
        _add_to_playlist(playlist, _named(release), entries)
        return _with_file(receipt, f"collection_{collection}", playlist)

    def _folder(self, release: Release) -> Path:
        # The end of the id keeps two streams of one day and title apart.
        stream = f"{safe_name(_named(release))} [{release.id[-6:]}]"
        return self._root / safe_name(release.streamer or "Unknown streamer") / stream


def _add_to_playlist(playlist: Path, title: str, entries: Sequence[str]) -> None:
    """Lines that are there stay as they are, whoever wrote them."""
    with FileLock(playlist.with_name(".playlists.lock")):
        content = playlist.read_bytes() if playlist.exists() else b"#EXTM3U\n"
        for entry in entries:
            if entry.encode() not in content.splitlines():
                added = f"#EXTINF:-1,{printable(title)}\n{entry}\n"
                content = content.rstrip(b"\r\n") + b"\n" + added.encode()
        write_whole(playlist, content)


def _named(release: Release) -> str:
    return " ".join(filter(None, (_day(release), release.title)))


def _day(release: Release) -> str | None:
    return release.streamed_at.date().isoformat() if release.streamed_at else None


def _given(**tags: str | None) -> dict[str, str]:
    return {name: value for name, value in tags.items() if value}


def _with_file(receipt: Receipt, name: str, path: Path) -> Receipt:
    return receipt.model_copy(update={"files": {**receipt.files, name: str(path)}})
