"""Find a song's lines in its sound: guess where each is, listen for it there, and guess again."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from resources.alignment.lines import Alignment, Line, LineTime, LyricsNotHeard, require_one_song
from resources.alignment.listener import Listener, Model, Seconds, Tokens
from resources.alignment.matches import Match, exact_match, transcript_matches, with_support
from resources.alignment.placement import Placed, Song, place_lines
from resources.alignment.words import sung_words
from resources.media.pcm import Pcm
from resources.phonetic import phonetic
from resources.progress import ProgressCallback, part_of
from resources.speech.windows import Window

# Whisper's attention is this sharp only on words that are really there.
_VOICE_FOCUS = 0.35
_MIN_SCORE = 0.08
# Text beyond a window's end does no harm, since each token depends only on those before it.
_EXTRA_LINES = 2
# A word that starts this near to the start of a window cannot be found in it.
_EDGE_S = 0.2
# The lyrics are this song's if they explain this share of the voice, or this share was heard.
_MIN_SHARE = 0.3
_LONGEST_LAST_WORD_S = 1.5
_SHORTEST_LINE_S = 0.3

# Chooses the lines to listen for, given the first that is guessed to reach into a window. A line
# that is not sung throws the decoder off for the next ones too, so each round chooses differently.
_Choice = Callable[[Sequence[Placed], int], list[int]]


def align_sound(
    audio: Pcm,
    lines: Sequence[Line],
    language: str | None,
    model: Model,
    on_progress: ProgressCallback,
) -> Alignment:
    require_one_song(audio.duration_ms)
    worded = [at for at, line in enumerate(lines) if re.search(r"[^\W_]", line.text)]
    if not worded:
        raise LyricsNotHeard
    search = _Search(audio, [lines[at] for at in worded], language, model, on_progress)
    # More threads only spin on matrices of this size, at several times the CPU cost.
    with threadpool_limits(1, "blas"):
        times = dict(zip(worded, search.run(), strict=True))
    sung = [time for time in times.values() if time]
    return Alignment(
        lines=tuple(map(times.get, range(len(lines)))),
        quality=round(sum(time.timing != "estimated" for time in sung) / len(sung), 3),
        model=model.name,
    )


class _Search:
    """The matches found so far. Lines with the same words share theirs."""

    def __init__(
        self,
        audio: Pcm,
        lines: Sequence[Line],
        language: str | None,
        model: Model,
        on_progress: ProgressCallback,
    ) -> None:
        self._lines = lines
        self._on_progress = on_progress
        self._duration = audio.duration_ms / 1000
        self._listener = Listener(audio, model, part_of(on_progress, 0, 0))
        self._listener.choose_language(language)
        self._tokens = [model.tokens(line.text) for line in lines]
        self._sounds = self._spelled([line.sounds or line.text for line in lines])
        self._matches: dict[tuple[int, ...], list[Match]] = defaultdict(list)
        self._voice: list[float] = []
        self._transcribed: set[int] = set()
        self._tried: set[tuple[int, tuple[int, ...]]] = set()

    def run(self) -> list[LineTime | None]:
        windows = self._listener.windows
        for window in self._reporting([*windows[::2], *windows[-1:]], 0, 0.5):
            self._transcribe(window)
        for turn, choose in enumerate((_sung_lines, _matched_lines, _all_lines)):
            placed, done = self._place(), 1 - 0.5 / 3**turn
            unsure = [window for window in windows if _has_doubt(window, placed)]
            for window in self._reporting(unsure, done, 1 - (1 - done) / 3):
                if turn:
                    self._transcribe(window)
                    placed = self._place()
                self._listen(window, placed, choose)
        placed = self._place()
        self._require_same_song(placed)
        return self._line_times(placed)

    def _reporting(self, windows: Sequence[Window], start: float, end: float) -> Iterator[Window]:
        for count, window in enumerate(windows):
            share = start + (end - start) * count / len(windows)
            self._listener.on_progress = part_of(self._on_progress, share, share)
            yield window

    def _spelled(self, texts: Sequence[str]) -> list[str]:
        return phonetic(texts, japanese=self._listener.language == "ja")

    def _transcribe(self, window: Window) -> None:
        """Note when a voice is heard in the window, and which lines its words resemble."""
        if window.start_ms in self._transcribed:
            return
        self._transcribed.add(window.start_ms)
        phrases = self._listener.transcribe(window)
        tokens = [self._listener.model.tokens(phrase) for phrase in phrases]
        traces = self._listener.trace(window, [each.ids for each in tokens])
        heard, times = "", []
        for sound, each, trace in zip(self._spelled(phrases), tokens, traces, strict=False):
            if trace.focus[:-1].mean() >= _VOICE_FOCUS:
                self._voice += trace.times[:-1][trace.focus[:-1] >= _VOICE_FOCUS].tolist()
            characters = np.linspace(0, each.spans[-1][0], len(sound), endpoint=False)
            times += np.interp(characters, _token_starts(each), trace.times[:-1]).tolist()
            heard += sound
        sounds = dict(zip((each.ids for each in self._tokens), self._sounds, strict=True))
        for ids, sound in sounds.items():
            found = transcript_matches(sound, len(ids), heard, np.array(times))
            self._matches[ids] += (match for match in found if match.score >= _MIN_SCORE)

    def _listen(self, window: Window, placed: Sequence[Placed], choose: _Choice) -> None:
        """Feed the decoder the lines that should lie in the window, and keep what it finds."""
        since, until = window.start_ms / 1000 + _EDGE_S, window.end_ms / 1000
        times = list(map(_token_times, placed, self._tokens))
        first = next((at for at, each in enumerate(times) if each[-2] >= since), len(placed))
        chosen = choose(placed, first)
        fed = chosen[: sum(times[at][0] < until for at in chosen) + _EXTRA_LINES]
        texts = [self._tokens[at].ids for at in fed]
        if fed and fed[0] == first and window.start_ms:  # It may have begun before the window.
            texts[0] = texts[0][np.searchsorted(times[first], since) :]
        attempt = window.start_ms, sum(texts, ())
        if attempt in self._tried:
            return
        self._tried.add(attempt)
        for at, ids, trace in zip(fed, texts, self._listener.trace(window, texts), strict=False):
            if ids == self._tokens[at].ids and (match := exact_match(trace)).score >= _MIN_SCORE:
                self._matches[ids].append(match)

    def _place(self) -> list[Placed]:
        starts = [line.start_ms for line in self._lines if line.start_ms is not None]
        is_timed = len(starts) == len(self._lines) and starts == sorted(starts)
        song = Song(
            letters=np.array([max(len(sound), 1) for sound in self._sounds], float),
            file_starts=np.array(starts) / 1000 if is_timed else None,
            duration=self._duration,
            voice=np.sort(self._voice),
        )
        matches = {ids: with_support(found) for ids, found in self._matches.items()}
        return place_lines(song, [matches.get(tokens.ids, []) for tokens in self._tokens])

    def _require_same_song(self, placed: Sequence[Placed]) -> None:
        """Raise unless enough of the lyrics was heard, or they are most of what was sung."""
        heard = [at for at, line in enumerate(placed) if line.timing == "heard"]
        # Each text counts once, since any two songs may repeat "oh yeah".
        letters = sum(map(len, {self._sounds[at] for at in heard}))
        of_lyrics = letters / max(sum(map(len, set(self._sounds))), 1)
        seconds = {int(t) for at in heard for t in _token_times(placed[at], self._tokens[at])}
        voice = {int(time) for time in self._voice}
        of_voice = len(seconds & voice) / max(len(voice), 1)
        if not heard or (of_lyrics < _MIN_SHARE and (of_voice < 2 * _MIN_SHARE or letters < 60)):
            raise LyricsNotHeard

    def _line_times(self, placed: Sequence[Placed]) -> list[LineTime | None]:
        sung = _sung_lines(placed, 0)
        starts = np.maximum.accumulate([placed[at].start for at in sung]).tolist()
        times: dict[int, LineTime] = {}
        for at, (start, following) in zip(sung, pairwise([*starts, self._duration]), strict=True):
            line, match = placed[at], placed[at].match
            given = self._lines[at]
            if match:
                end = min(match.times[-1], match.last_word + _LONGEST_LAST_WORD_S)
            elif given.start_ms is not None and given.end_ms is not None:
                end = start + (given.end_ms - given.start_ms) / 1000
            else:
                end = start + line.length
            start_ms = round(start * 1000)
            end_ms = round(max(min(end, following), start + _SHORTEST_LINE_S) * 1000)
            trace = match.trace if match and line.timing == "heard" else None
            words = (
                sung_words(given.text, self._tokens[at], trace, start_ms, end_ms) if trace else ()
            )
            times[at] = LineTime(start_ms=start_ms, end_ms=end_ms, timing=line.timing, words=words)
        return list(map(times.get, range(len(placed))))


def _sung_lines(placed: Sequence[Placed], first: int) -> list[int]:
    return [at for at in range(first, len(placed)) if placed[at].is_sung]


def _matched_lines(placed: Sequence[Placed], first: int) -> list[int]:
    return [at for at in range(first, len(placed)) if placed[at].match]


def _all_lines(placed: Sequence[Placed], first: int) -> list[int]:
    """Start with the first line that is still to be found, wherever it was guessed to be."""
    while first and not placed[first - 1].match:
        first -= 1
    return list(range(first, len(placed)))


def _token_starts(tokens: Tokens) -> list[int]:
    return [start for start, _ in tokens.spans[:-1]]


def _token_times(line: Placed, tokens: Tokens) -> Seconds:
    if line.match:
        return line.match.times
    return np.linspace(line.start, line.start + line.length, len(tokens.ids))


def _has_doubt(window: Window, placed: Sequence[Placed]) -> bool:
    """Whether a line that is not yet heard may lie in the window: between its heard neighbours."""
    since = 0.0
    is_open = False
    for line in placed:
        if line.timing == "heard":
            if is_open and since < window.end_ms / 1000 and line.start > window.start_ms / 1000:
                return True
            since, is_open = line.start, False
        else:
            is_open = True
    return is_open and since < window.end_ms / 1000
