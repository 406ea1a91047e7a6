"""Parse TTML, including Apple Music's word-timed lyrics and their translations."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from resources.lyric_files.characters import one_line, trimmed
from resources.lyric_files.lyrics import Layer, LyricCue, LyricRow, ParsedFile, TimedPiece
from resources.lyric_files.readings import ruby
from resources.lyric_files.subtitles import cue_rows
from resources.lyric_files.text_files import MAX_CUES, MAX_LINE_LENGTH, Unusable, check_line_count
from resources.translation import N_, _

_ROOT = re.compile(r"\s*+(?:<[?!][^<>]*+>\s*+)*+<(?:\w+:)?tt[\s>]")
_PARAGRAPH = re.compile(r"<(?:\w+:)?p[\s>/]")
_NUMBER = r"\d{1,15}(?:\.\d{1,9})?"
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):(\d{1,2}(?:\.\d{1,9})?)(?::(\d{1,3}))?")
_OFFSET = re.compile(rf"({_NUMBER})(h|ms|m|s|f|t|)")
_ROLES: dict[str, Layer] = {"x-translation": "translation", "x-roman": "romanization"}
_HEAD_LAYERS: dict[str, Layer] = {"translation": "translation", "transliteration": "romanization"}
_WHITESPACE = re.compile(r"[ \t\n]+")
# Indenting a file puts line breaks between spans. Chinese and Japanese have no space there.
_INDENT = "\x00"
_UNSPACED = "[\u3000-\u9fff\uff00-\ufffb]"
_INDENT_IN_WORD = re.compile(f"(?<={_UNSPACED}){_INDENT}++(?={_UNSPACED})")


def looks_like_ttml(text: str) -> bool:
    return bool(_ROOT.match(text))


def parse_ttml(text: str, parsed: ParsedFile) -> None:
    try:
        root = ElementTree.fromstring(text.strip())
        for element in root.iter():  # Tools disagree on the namespaces, but not on the names.
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: v for key, v in element.attrib.items()}
        _read_title(root, parsed)
        document = _Document(root, parsed)
        numbers = (n for n, row in enumerate(text.split("\n"), 1) for _ in _PARAGRAPH.findall(row))
        for paragraph, origin in document.paragraphs(root, 0):
            document.add_cue(paragraph, origin, next(numbers, 1))
            check_line_count(len(parsed.cues), MAX_CUES)
    except ElementTree.ParseError as error:
        raise Unusable(_("it is damaged TTML: {cause}.", cause=error)) from None
    except RecursionError:
        raise Unusable(_("it is damaged TTML: its elements are nested too deeply.")) from None


def _read_title(root: Element, parsed: ParsedFile) -> None:
    values = {meta.get("key"): meta.get("value") for meta in reversed(root.findall("head//meta"))}
    title = values.get("musicName") or root.findtext("head//title") or ""
    parsed.title, parsed.artist = (
        trimmed(one_line(text))[:MAX_LINE_LENGTH] or None
        for text in (title, values.get("artists") or "")
    )


@dataclass
class _Paragraph:
    number: int
    start_ms: int
    # The time from which its spans count.
    origin: int
    pieces: list[TimedPiece] = field(default_factory=list)
    companions: list[tuple[Layer, Element]] = field(default_factory=list)


class _Document:
    def __init__(self, root: Element, parsed: ParsedFile) -> None:
        self._parsed = parsed
        frames, ticks = (root.get(name, "") for name in ("frameRate", "tickRate"))
        frame = 1 / ((re.fullmatch(_NUMBER, frames) and float(frames)) or 30)
        tick = 1 / ((re.fullmatch(_NUMBER, ticks) and float(ticks)) or 1)
        self._seconds = {"h": 3600, "m": 60, "s": 1, "": 1, "ms": 0.001, "f": frame, "t": tick}
        # Apple lists translations in the head, by each line's key.
        self._by_key: dict[str | None, list[tuple[Layer, Element]]] = defaultdict(list)
        for name, layer in _HEAD_LAYERS.items():
            for text in root.iterfind(f"head//{name}/text[@for]"):
                self._by_key[text.get("for")].append((layer, text))

    def paragraphs(self, parent: Element, origin: int) -> Iterator[tuple[Element, int]]:
        origin = self._origin_inside(parent, origin)
        for child in parent:
            if child.tag == "p":
                yield child, origin
            elif child.tag in ("body", "div"):
                yield from self.paragraphs(child, origin)

    def add_cue(self, element: Element, origin: int, number: int) -> None:
        start, end = self._times(element, origin)
        if start is None and element.get("begin"):
            words = one_line("".join(element.itertext()))
            self._parsed.set_aside_broken(number, words, N_("cue with broken times"))
            return
        paragraph = _Paragraph(number, start or 0, self._origin_inside(element, origin))
        text = self._text(element, paragraph)
        if start is None and paragraph.pieces:  # Only its words are timed.
            start, end = paragraph.pieces[0].start_ms, paragraph.pieces[-1].end_ms
            paragraph.pieces = [piece.shifted(-start) for piece in paragraph.pieces]
        rows = cue_rows([(number, row) for row in text.split("\n")], end, paragraph.pieces)
        if not rows:
            return
        for layer, companion in (*paragraph.companions, *self._by_key[element.get("key")]):
            if words := trimmed(one_line(self._text(companion, _Paragraph(number, 0, 0)))):
                rows += (LyricRow(number, words, layer=layer),)
        self._parsed.cues.append(LyricCue(start, rows))

    def _text(self, element: Element, paragraph: _Paragraph) -> str:
        text = self._indented_text(element, paragraph)
        return _INDENT_IN_WORD.sub("", text).replace(_INDENT, " ")

    def _indented_text(self, element: Element, paragraph: _Paragraph) -> str:
        text = _collapsed(element.text)
        for child in element:
            role, part = child.get("role", ""), child.get("ruby")
            if child.tag == "br":
                text += "\n"
            elif role in _ROLES:
                paragraph.companions.append((_ROLES[role], child))
            elif role == "x-bg":
                words = self._text(child, _Paragraph(paragraph.number, 0, 0))
                self._parsed.set_aside(paragraph.number, words, N_("background vocal"))
            elif child.tag == "span" and part not in ("text", "textContainer", "delimiter"):
                text += self._span(child, paragraph)
            text += _collapsed(child.tail)
        return text

    def _span(self, span: Element, paragraph: _Paragraph) -> str:
        known = len(paragraph.pieces)
        text = self._indented_text(span, paragraph)
        start, end = self._times(span, paragraph.origin)
        if start is not None and len(paragraph.pieces) == known:
            piece = TimedPiece(text.replace(_INDENT, ""), start, end)
            paragraph.pieces.append(piece.shifted(-paragraph.start_ms))
        if span.get("ruby") == "container":
            reading = "".join(each.text or "" for each in span.iterfind(".//*[@ruby='text']"))
            return ruby(text.strip(f" {_INDENT}"), one_line(reading))
        return text

    def _origin_inside(self, parent: Element, origin: int) -> int:
        """Return the time from which the children count.

        The standard counts from the parent's start, and Apple from the song's. Children that
        would begin long before their parent follow the standard.
        """
        start = self._times(parent, origin)[0] or origin
        begins = (self._time(each.get("begin")) for each in parent.iterfind(".//*"))
        first = next((begin for begin in begins if begin is not None), 0)
        return start if first * 2 < start else 0

    def _times(self, element: Element, origin: int) -> tuple[int | None, int | None]:
        begin, end, length = (self._time(element.get(name)) for name in ("begin", "end", "dur"))
        if begin is None:
            return None, None
        if end is None and length is not None:
            end = begin + length
        return origin + begin, None if end is None else origin + end

    def _time(self, text: str | None) -> int | None:
        text = (text or "").strip()
        if clock := _CLOCK.fullmatch(text):
            parts = zip(clock.groups("0"), "hmsf", strict=True)
            return round(1000 * sum(float(count) * self._seconds[unit] for count, unit in parts))
        offset = _OFFSET.fullmatch(text)
        return round(1000 * float(offset[1]) * self._seconds[offset[2]]) if offset else None


def _collapsed(text: str | None) -> str:
    parts = _WHITESPACE.sub(lambda gap: "\n" if "\n" in gap[0] else " ", text or "").split("\n")
    return _INDENT.join(map(one_line, parts))
