"""Publish to a folder that any media player can open: tagged clips, set lists and playlists."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from resources.clock import clock_time
from resources.digest import digest
from resources.progress import ProgressCallback, part_of
from resources.publishers.publisher import (
    Collection,
    Publication,
    PublishedSong,
    PublishJournal,
    Receipt,
)
from resources.system import disk
from resources.system.files import link_or_copy, safe_name, write_atomic
from resources.text import printable

_SET_LIST = "Set list.txt"
_PLAYLISTS = {"a": "Full streams.m3u8", "b": "Songs only.m3u8"}


class Library:
    """A `Publisher` that writes a folder for each streamer, and in it one for each stream."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def preview(self, release: Publication) -> Mapping[str, Any]:
        files = list(map(str, (*self._files(release), *self._audio_files(release).values())))
        files += map(str, self._subtitle_files(release).values())
        return {"files": files, "set_list": _set_list(release)}

    def has(self, collection: Collection, release: Publication) -> bool:
        return True

    def publish(
        self, release: Publication, journal: PublishJournal, on_progress: ProgressCallback
    ) -> Receipt:
        """File the songs that are not held. The songs-only video waits until none is."""
        from resources.media import containers, cutting, tagging

        folder, files, entries = self._folder(release), self._files(release), journal.read()
        *clips, joined, cover = files
        files += (audio := self._audio_files(release)).values()
        files += (subtitles := self._subtitle_files(release)).values()
        folder.mkdir(parents=True, exist_ok=True)
        # Record the files first, so that a later run can delete stale ones even after a crash.
        ours = {*entries.get("files", ()), *map(str, files)}
        made: dict[str, list[str]] = entries.get("made", {})
        journal.write({"files": sorted(ours), "made": made})
        copies: dict[Path, Path] = {}

        def is_made(source: Path, copy: Path, *tags: object) -> bool:
            return copy.exists() and _signature(source, tags) in made.get(str(copy), ())

        def note_made(source: Path, copy: Path, *tags: object) -> None:
            # The source may be replaced by a link to its copy.
            made[str(copy)] = [_signature(each, tags) for each in (source, copy)]
            copies[source] = copy

        album = {"album": release.title, "artist": release.streamer, "date": release.day}
        ready = [pair for pair in zip(release.tracks, clips, strict=True) if not pair[0].is_held]
        with tempfile.TemporaryDirectory() as scratch:
            for index, (track, clip) in enumerate(ready):
                number = f"{track.number}/{len(clips)}"
                tags = _given(title=track.title, composer=track.artist, track=number, **album)
                if is_made(track.clip, clip, tags) and cover.exists():
                    continue
                disk.require_room(folder, track.clip.stat().st_size)
                picture = Path(scratch, "cover.jpg") if index else cover
                middle_ms = cutting.duration_ms(track.clip) // 2
                tagging.cover(containers.probe(track.clip), middle_ms, picture)
                share = part_of(on_progress, index / len(clips) / 2, (index + 1) / len(clips) / 2)
                tagging.tag(track.clip, clip, tags, picture, on_progress=share)
                note_made(track.clip, clip, tags)
        for track, copy in audio.items():
            if track.audio and not track.is_held:
                link_or_copy(track.audio, copy)
        for source in (path for track, _ in ready for path in track.subtitles):
            # A copy and not a link, so that a person's edit stays until the subtitles change.
            if not is_made(source, subtitles[source]):
                write_atomic(subtitles[source], source.read_bytes())
                made[str(subtitles[source])] = [_signature(source, ())]
        found = {"library": str(folder), "cover": str(cover)}
        if len(ready) == len(clips):
            chapters = [(track.at_ms, track.title) for track in release.tracks]
            tags, video = _given(title=release.title, **album), release.songs_only
            if not is_made(video, joined, tags, chapters):
                disk.require_room(folder, video.stat().st_size)
                tagging.tag(video, joined, tags, cover, chapters, part_of(on_progress, 0.5, 1))
                note_made(video, joined, tags, chapters)
            found["published"] = str(joined)
            # The `comment` step may have to wait for another destination.
            if (folder / _SET_LIST).exists():
                self.comment(release, journal, on_progress)

        # What went into another library is left there.
        stale = {name for name in ours - set(map(str, files)) if folder in Path(name).parents}
        written = [path for path in files if path.exists()]
        for name in stale:
            # Where names ignore case, a title in other capitals is the very file just written.
            if Path(name).exists() and not any(map(Path(name).samefile, written)):
                Path(name).unlink()
            made.pop(name, None)
        journal.write({"files": sorted(ours - stale), "made": made})
        return Receipt(files=found, copies=copies)

    def comment(
        self, release: Publication, journal: PublishJournal, on_progress: ProgressCallback
    ) -> Receipt:
        path = self._folder(release) / _SET_LIST
        write_atomic(path, _set_list(release).encode())
        return Receipt(files={"set_list": str(path)})

    def collect(
        self,
        collection: Collection,
        release: Publication,
        journal: PublishJournal,
        on_progress: ProgressCallback,
    ) -> Receipt:
        playlist = self._folder(release).with_name(_PLAYLISTS[collection])
        # Relative where it can be, so that the library can be moved. Recordings are not copied.
        joined = os.path.relpath(self._files(release)[-2], playlist.parent)
        entries = [f"./{joined}"] if collection == "b" else list(map(str, release.sources))
        _add_to_playlist(playlist, _named(release), entries)
        return Receipt(files={f"collection_{collection}": str(playlist)})

    def _folder(self, release: Publication) -> Path:
        # The end of the id keeps two streams of one day and title apart.
        stream = f"{safe_name(_named(release))} [{release.id[-6:]}]"
        return self._root / safe_name(release.streamer or "Unknown streamer") / stream

    def _files(self, release: Publication) -> list[Path]:
        """The clips, then the songs-only video, then the cover."""
        clips = (f"{track.name}{track.clip.suffix}" for track in release.tracks)
        names = (*clips, f"Songs only{release.songs_only.suffix}", "cover.jpg")
        return [self._folder(release) / name for name in names]

    def _subtitle_files(self, release: Publication) -> dict[Path, Path]:
        sources = (path for track in release.tracks for path in track.subtitles)
        return {source: self._folder(release) / source.name for source in sources}

    def _audio_files(self, release: Publication) -> dict[PublishedSong, Path]:
        folder = self._folder(release) / "Audio"
        return {track: folder / track.audio.name for track in release.tracks if track.audio}


def _signature(path: Path, tags: object) -> str:
    status = path.stat()
    return digest(status.st_size, status.st_mtime_ns, tags)


def _set_list(release: Publication) -> str:
    def listed(heading: str, time_of: Callable[[PublishedSong], int]) -> str:
        rows = (f"{clock_time(time_of(track))} {track.credited}\n" for track in release.tracks)
        return f"\n{heading}\n{''.join(rows)}"

    in_video = listed("Songs only", lambda track: track.at_ms)
    return f"{release.title}\n{in_video}{listed('Full stream', lambda track: track.in_stream_ms)}"


def _add_to_playlist(playlist: Path, title: str, entries: Sequence[str]) -> None:
    """Append the missing entries, leaving existing lines unchanged."""
    with FileLock(playlist.with_name(".playlists.lock")):
        content = playlist.read_bytes() if playlist.exists() else b"#EXTM3U\n"
        for entry in entries:
            if entry.encode() not in content.splitlines():
                added = f"#EXTINF:-1,{printable(title)}\n{entry}\n"
                content = content.rstrip(b"\r\n") + b"\n" + added.encode()
        write_atomic(playlist, content)


def _named(release: Publication) -> str:
    return " ".join(filter(None, (release.day, release.title)))


def _given(**tags: str | None) -> dict[str, str]:
    return {name: value for name, value in tags.items() if value}
