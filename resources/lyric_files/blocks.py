"""Pair the labelled blocks of a pasted page: a romanisation, the lyrics and a translation."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from resources.lyric_files.language import LATIN, are_different_languages, language_of, main_script
from resources.lyric_files.lyrics import Layer, LyricCue, LyricRow, NumberedRows, ParsedFile
from resources.translation import N_

_LANGUAGE = (
    "english|japanese|korean|chinese|mandarin|cantonese|spanish|french|german|portuguese|italian"
    "|russian|indonesian?|vietnamese|thai|español|français|deutsch|português"
    "|[中日英韩韓][文语語]|日本語|中国語|韓国語|한국어|영어|일본어"
)
_WORDS: dict[Layer, str] = {
    "romanization": "r[oō]maji|romani[sz](?:ed|ation)|romanji|romaja|pinyin|jyutping|translit\\w+"
    "|[罗羅][马馬](?:音|字|拼音)|拼音|ローマ字|로마자|발음",
    "translation": "translat(?:ion|ed)|traducci[oó]n|traduction|tradução|übersetzung|перевод"
    "|翻[译譯訳]|[译譯]文|[中英][译譯]|[和英対]?訳|번역|해석",
    "original": "original|kanji|hange?ul|hanzi|原文|原[词詞]|漢字|원문|한글",
}
_LYRICS = "lyrics?|歌[词詞]|가사"
_LABEL = re.compile(
    rf"(?:{_LANGUAGE}|{'|'.join(_WORDS.values())}|{_LYRICS}|version|[\s\[\]()（）【】:：*#=_/-])++",
    re.IGNORECASE,
)
# More rows than this above the first label are the song, and not its heading.
_MAX_HEADING_ROWS = 3


@dataclass
class _Block:
    """All rows under one label, which may come once or with every stanza."""

    label: str
    layer: Layer | None
    rows: NumberedRows = field(default_factory=list)
    sung: list[LyricRow] = field(default_factory=list)

    @property
    def texts(self) -> list[str]:
        return [row.text for row in self.sung]


def pair_blocks(
    rows: NumberedRows, parsed: ParsedFile, sung_rows: Callable[[NumberedRows], list[LyricRow]]
) -> bool:
    """Add a cue for each line with its companions. Return False if there are no such blocks."""
    labels = {number: row for number, row in rows if is_label(row)}
    blocks = {"": (block := _Block("", None))}
    for number, row in rows:
        if number in labels:
            block = blocks.setdefault(row.casefold(), _Block(row, _layer_of(row)))
        else:
            block.rows.append((number, row))
    heading = blocks.pop("")
    filled = [block for block in blocks.values() if block.rows]
    has_lyrics = any(block.layer in (None, "original") for block in filled)
    if heading.rows and (len(heading.rows) > _MAX_HEADING_ROWS or not has_lyrics):
        filled.insert(0, heading)
    if len(filled) < 2 or (len(labels) == 1 and _are_one_language(*filled)):
        return False
    kinds = {block.layer for block in filled}
    if kinds == {"original"}:
        return False
    if kinds == {None}:
        parsed.warnings.append(
            N_(
                "Parts of the file are labelled with languages, and all were read as sung. "
                "If one is a translation, label it `Translation`."
            )
        )
        return False
    for number, label in labels.items():
        parsed.set_aside(number, label, N_("label of a block"))
    if filled[0] is not heading:
        for above in sung_rows(heading.rows):
            parsed.set_aside(above.number, above.text, N_("heading above the first block"))
    for block in filled:
        block.sung = sung_rows(block.rows)
    _add_cues(filled, parsed)
    return True


def is_label(row: str) -> bool:
    return len(row) <= 50 and any(map(str.isalpha, row)) and bool(_LABEL.fullmatch(row))


def _are_one_language(above: _Block, below: _Block) -> bool:
    """Whether a single label has one language on both sides, as a sung word "Original" would."""
    first, second = ([row for _, row in block.rows] for block in (above, below))
    return main_script(first) == main_script(second) and not are_different_languages(first, second)


def _layer_of(label: str) -> Layer | None:
    if re.fullmatch(rf"\W*(?:{_LYRICS})\W*", label, re.IGNORECASE):
        return "original"
    return next((layer for layer, words in _WORDS.items() if re.search(words, label, re.I)), None)


def _add_cues(blocks: list[_Block], parsed: ParsedFile) -> None:
    def rank(block: _Block) -> tuple[bool, ...]:
        return (
            block.layer == "translation",
            block.layer == "romanization",
            block.layer is None,
            bool(parsed.language) and language_of(block.texts) != parsed.language,
            is_romanized and main_script(block.texts) == LATIN,
            len(block.sung) < 2,
        )

    is_romanized = any(block.layer == "romanization" for block in blocks)
    original, *others = sorted(blocks, key=rank)
    stacks = [[row._replace(layer="original")] for row in original.sung]
    for block in others:
        layer: Layer = "romanization" if block.layer == "romanization" else "translation"
        if len(block.sung) == len(stacks):
            for stack, row in zip(stacks, block.sung, strict=True):
                stack.append(row._replace(layer=layer))
            continue
        for row in block.sung:
            parsed.set_aside(row.number, row.text, N_("block that does not match the lyrics"))
        parsed.warnings.append(
            N_(
                "The block `{label}` has {n} lines and the lyrics "
                "have {sung}, so it was set aside. Give it one line for each sung line."
            ).format(label=block.label or "at the top", n=len(block.sung), sung=len(stacks))
        )
    parsed.cues.extend(LyricCue(None, tuple(stack)) for stack in stacks)
