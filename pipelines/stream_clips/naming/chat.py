"""Reads a recorder's chat file, and finds the title that viewers give a song.

A request is not yet a performance: most are sung later, and many never. So it only supplies a
title's spelling, and supports what viewers say while the song is being sung.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO
from xml.etree import ElementTree

from pipelines.stream_clips.naming.songbook import Songbook, SongbookEntry
from pipelines.stream_clips.songs import StreamSong
from resources.lyric_files.characters import one_line, trimmed
from resources.phonetic import simplified, title_key
from resources.text import printable

MAX_MESSAGES = 300_000
# A recorder may keep the site's whole event in an attribute.
_LONGEST_ELEMENT = 65_536
_MESSAGE = re.compile(r"<(d|sc)\s[^<]*</\1>")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]|&#(?:x0*1?[0-9A-Fa-f]|0*[12]?\d|3[01]);")
_QUOTED = re.compile(r"[《「『](?=[^《》「」『』]{0,39}\w)([^《》「」『』]{1,40})[》」』]")
_REQUEST = re.compile(
    r"(?:[#!/]?[点點](?:歌|一首)(?![吗嗎么麼的])|リクエスト(?=[\s:])"
    r"|!(?:sr|songrequest|request)\b)[\s:,+]*(.{1,40})",
    re.IGNORECASE,
)
_PLAYING = re.compile(
    r"(?:正在(?:演唱|播放)|[当當]前(?:歌曲|演唱)|歌名|曲名|now (?:playing|singing))"
    r"\s*[:是]\s*(.{1,40})",
    re.IGNORECASE,
)
# The rest of a message with one of these is about another song, or about no song.
_ELSEWHERE = re.compile(
    r"点|想|求|能|可以|会|来一?[首个]|下一?[首次]|上一?[首次]|刚|之前|昨|明天|等|待会|也|还|更|像|不|没|吗|么|唱[个一]|看|玩|\?"
    r"|リク|次|さっき|前の|歌って|ほしい|欲しい|たい|お願い|も|似"
    r"|\b(?:next|please|pls|can|could|request|sing|last|earlier|like|too|also|not|after)\b",
    re.IGNORECASE,
)
_PRAISE = re.compile(
    r"好听|好好听|唱得|这首|神曲|名曲|いい曲|この曲|きた|キタ|\blove this\b", re.IGNORECASE
)
_CHEER = re.compile(rf"[\W_]|[啊呀哇耶是真太好了诶だ]|{_PRAISE.pattern}", re.IGNORECASE)
# Viewers see the stream late, and take time to type.
_LAG_MS = 20_000
_REQUEST_LIFE_MS = 3_600_000
_ENOUGH_EVIDENCE = 2
# More than the site lets a viewer type.
_LONGEST_MESSAGE = 200


@dataclass(frozen=True, slots=True)
class ChatMessage:
    at_ms: int
    viewer: str
    text: str


def read_chat(
    recording: Path, start_ms: int = 0, warn: Callable[[str], None] = lambda problem: None
) -> list[ChatMessage]:
    """Read the XML file that BililiveRecorder or blrec wrote beside a recording, if there is one.

    `start_ms` is added to each time. Songs can do without chat, so a problem only goes to `warn`.
    """
    messages: list[ChatMessage] = []
    try:
        if path := next(filter(Path.is_file, map(recording.with_suffix, (".xml", ".XML"))), None):
            with path.open(encoding="utf-8", errors="replace") as file:
                found = filter(None, (_message(each, start_ms) for each in _elements(file)))
                messages += islice(found, MAX_MESSAGES)
                if next(found, None):
                    name = printable(path.name)
                    warn(f"Only the first {MAX_MESSAGES:,} chat messages of {name} were read.")
    except OSError as error:
        warn(f"The chat file of {printable(recording.name)} cannot be read: {error.strerror}.")
    return messages


def _elements(file: TextIO) -> Iterator[str]:
    """Yield each message's XML alone, since a killed recorder leaves its file unfinished."""
    rest = ""
    while block := file.read(_LONGEST_ELEMENT):
        text, end = rest + block, 0
        for found in _MESSAGE.finditer(text):
            yield found[0]
            end = found.end()
        rest = text[end:][-_LONGEST_ELEMENT:]


def _message(xml: str, start_ms: int) -> ChatMessage | None:
    try:
        element = ElementTree.fromstring(_CONTROL.sub("", xml))
        seconds, *fields = (element.get("p") or element.get("ts", "")).split(",")
        at_ms = start_ms + round(float(seconds) * 1000)
    except (ElementTree.ParseError, ValueError, OverflowError):
        return None
    # Bilibili hides names and ids from a recorder that is not logged in, in different ways.
    viewer = "/".join([element.get("user", ""), element.get("uid") or "".join(fields[5:6])])
    said = trimmed(one_line(element.text or ""))
    return ChatMessage(at_ms, viewer[:_LONGEST_MESSAGE], said[:_LONGEST_MESSAGE])


class Chat:
    """A stream's chat, with times on the recording's timeline."""

    def __init__(self, messages: Sequence[ChatMessage]) -> None:
        self._messages = [
            ChatMessage(each.at_ms, each.viewer, unicodedata.normalize("NFKC", each.text))
            for each in messages
        ]
        self._requests = [
            (each.at_ms, title)
            for each in self._messages
            if (asked := _REQUEST.match(each.text))
            for title in _titles_in(asked[1])
        ]
        self._quoted = [
            (m.at_ms, t.strip()) for m in self._messages for t in _QUOTED.findall(m.text)
        ]

    def titles_until(self, end_ms: int) -> Songbook:
        """Return the titles typed in the hour before, which spell what the streamer says."""
        titles = _recent([*self._requests, *self._quoted], end_ms)
        return Songbook(tuple(SongbookEntry(title, None, "") for title in titles.values()))

    def title_of(
        self,
        song: StreamSong,
        others: Sequence[StreamSong],
        songbook: Songbook,
        is_sung: Callable[[str], bool],
    ) -> str | None:
        """Return the one title that has enough evidence, or None.

        Each viewer who names it during the song counts once, or twice with praise. So does a
        title in the sung words. An earlier request or a place in the songbook adds one to those.
        """
        earlier = [other for other in others if other.start_ms < song.start_ms]
        start_ms = max([song.start_ms, *(other.end_ms + _LAG_MS for other in earlier)])
        later = (other.start_ms for other in others if other.start_ms > song.start_ms)
        end_ms = min([song.end_ms + _LAG_MS, *later])
        requested = _recent(self._requests, song.start_ms)
        known = requested | {title_key(entry.title): entry.title for entry in songbook.entries}

        votes: dict[str, dict[str, int]] = defaultdict(dict)
        spelled = dict(known)
        for message in self._messages:
            if start_ms <= message.at_ms < end_ms and (vote := _vote(message.text, known)):
                spelled.setdefault(key := title_key(vote[0]), vote[0])
                votes[key][message.viewer] = max(vote[1], votes[key].get(message.viewer, 0))
        for key, title in requested.items():
            if is_sung(title):
                votes[key]["the lyrics"] = 1
        for other in earlier:
            votes.pop(title_key(other.title or ""), None)
        scores = {key: sum(each.values()) + (key in known) for key, each in votes.items()}
        best, second, *_ = *sorted(scores.values(), reverse=True), 0, 0
        if best < max(_ENOUGH_EVIDENCE, 2 * second):
            return None
        return spelled[max(scores, key=scores.__getitem__)]


def _recent(typed: Sequence[tuple[int, str]], end_ms: int) -> dict[str, str]:
    return {title_key(t): t for at_ms, t in typed if end_ms - _REQUEST_LIFE_MS < at_ms <= end_ms}


def _titles_in(words: str) -> Iterator[str]:
    """Yield what may be the title in a request, which often names the artist too."""
    if quoted := _QUOTED.findall(words):
        yield from map(str.strip, quoted)
    elif title := words.strip(" ~!.。"):
        parts = re.split(r"\s+[-/]\s+|(?<=[^\x00-\x7f])[\s,/-]+|\s+by\s+", title)
        yield from (part for part in parts[:2] if re.search(r"\w", part))


def _vote(text: str, known: dict[str, str]) -> tuple[str, int] | None:
    """Return the title that a message gives the song being sung, and the message's weight."""
    if playing := _PLAYING.search(text):
        title = next(_titles_in(playing[1]), "")
        is_question = re.search(r"什么|啥|何|\?", simplified(playing[1]))
        return (title, 2) if title and not is_question else None
    if _REQUEST.match(text):
        return None
    quoted, rest = _QUOTED.findall(text), simplified(_QUOTED.sub("", text))
    if len(quoted) == 1:
        return (
            None if _ELSEWHERE.search(rest) else (quoted[0].strip(), 1 + bool(_PRAISE.search(rest)))
        )
    # A title alone is as often a request, or an everyday word. It needs a cheer: "是晴天!"
    if not quoted and (_PRAISE.search(rest) or rest.startswith("是") or rest.endswith("だ!")):
        key = title_key(text)
        for title in known.keys() & {
            key[a:b] for a in range(4) for b in range(a + 2, len(key) + 1)
        }:
            if not _CHEER.sub("", _PRAISE.sub("", key.replace(title, "", 1))):
                return known[title], 1
    return None
