"""Cut the sung lines that cards quote out of their songs' recordings."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from pipelines.song_analysis.exports.text import cues
from pipelines.song_analysis.result import Line, Song
from resources.digest import digest
from resources.errors import BacklineError
from resources.media.identity import content_id
from resources.media.snippets import mp3_snippets

# A line's times are those of its subtitle, and its sound begins and ends a little outside them.
_LEAD_MS, _TAIL_MS = 250, 300
_LONGEST_MS = 20_000

_Span = tuple[int, int]


class LineAudio:
    """The audio of a deck. `want` the lines, `cut` them, and then ask for each one's `name`."""

    def __init__(self, recordings: Mapping[str, Path]) -> None:
        """`recordings` has a file for the id of each song that has one."""
        self.files: dict[str, bytes] = {}
        self.problems: list[str] = []
        self._recordings = recordings
        self._wanted: dict[str, dict[str, _Span]] = defaultdict(dict)
        self._names: dict[tuple[str, str], str] = {}

    def want(self, song: Song, line: Line) -> None:
        """Ask for a line, from the first place where it is sung at a time that is no estimate."""
        if song.id not in self._recordings or line.text in self._wanted[song.id]:
            return
        for cue in cues(song):
            if cue.line.text == line.text and cue.line.timing != "estimated":
                end_ms = min(cue.end_ms + _TAIL_MS, cue.start_ms + _LONGEST_MS)
                self._wanted[song.id][line.text] = max(cue.start_ms - _LEAD_MS, 0), end_ms
                return

    def cut(self) -> None:
        for song_id, spans in self._wanted.items():
            path = self._recordings[song_id]
            try:
                content, snippets = content_id(path), mp3_snippets(path, list(spans.values()))
            except BacklineError as error:
                self.problems.append(f"Some cards have no audio. {error}")
                continue
            for (text, span), snippet in zip(spans.items(), snippets, strict=True):
                if snippet:
                    # Anki keeps all media in one folder, so the name must tell the content.
                    name = self._names[song_id, text] = f"backline-{digest(content, span)}.mp3"
                    self.files[name] = snippet

    def name(self, song: Song, line: Line) -> str | None:
        return self._names.get((song.id, line.text))
