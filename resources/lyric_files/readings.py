"""Extract the readings written in a file's text: 本気(マジ), 本気《マジ》 and ruby markup."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

from resources.lyric_files.lyrics import WrittenReading

KANJI = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f々〆ヶ"
# Ruby travels inside a row's text as Unicode's annotation characters, which decoding has removed
# from the file. That way no stage has to keep offsets right while it cuts and joins rows.
_RUBY = "\ufff9(?P<base>[^\ufff9-\ufffb]*+)\ufffa(?P<ruby>[^\ufff9-\ufffb]*+)\ufffb"
_HTML_RUBY = re.compile(
    r"<ruby>(?:<rb>)?([^<]++)(?:</rb>)?(?:<rp>.</rp>)?<rt>([^<]++)</rt>(?:<rp>.</rp>)?</ruby>"
)
_BRACKET = r"[(（《\[【{〔](?P<kana>[ぁ-ゖァ-ヺー・]{1,30})[)）》\]】}〕]"
_READING = re.compile(f"{_RUBY}|{_BRACKET}")
_ALL_KANJI = re.compile(f"[{KANJI}]")
_STRAY_MARK = re.compile("[\ufff9-\ufffb]")
_WORD_BEFORE = re.compile(f"(?P<bar>[|｜])?(?P<kanji>[{KANJI}]{{1,12}})(?P<tail>[ぁ-ゖ]{{0,3}})$")
_SHOUT = re.compile(
    r"(?:ラ{2,}|ナ{3,}|イ[ェエ][ーイ]+|ウォ[ーウォ]+|ヘイ|オー|フー|ワオ|ソレ|ハイ){1,9}"
)
TO_KATAKANA = {code: code + 0x60 for code in range(ord("ぁ"), ord("ゖ") + 1)}
# 志 is こころざし: no kanji has a longer reading in common use.
_MAX_KANA_PER_KANJI = 5


def ruby(base: str, reading: str) -> str:
    return f"\ufff9{base}\ufffa{reading}\ufffb"


def _from_html(text: str) -> str:
    return _HTML_RUBY.sub(ruby(r"\1", r"\2"), text)


def without_ruby(text: str) -> str:
    text = _from_html(text)
    if "\ufffa" not in text and "\ufff9" not in text and "\ufffb" not in text:
        return text
    return _STRAY_MARK.sub("", re.sub(_RUBY, r"\g<base>", text))


def split_readings(text: str) -> tuple[str, tuple[WrittenReading, ...]]:
    """The text without its readings, and the readings with the spans that they belong to."""
    text, sung = _from_html(text), ""
    readings = []
    position = 0
    for found in _READING.finditer(text):
        before = _clean(text[position : found.start()])
        position = found.end()
        reading = _clean(found["kana"] or found["ruby"]).strip()
        if found["kana"] is None:
            length = len(base := _clean(found["base"]))
            before += base
        elif word := _WORD_BEFORE.search(before[-16:]):
            length = _length_read(word, reading, following=text[position : position + 1])
            if length and word["bar"]:
                before = before.removesuffix(word[0]) + word[0][1:]
        else:
            length = 0
        sung += before
        if length and reading:
            readings.append(
                WrittenReading(start=len(sung) - length, end=len(sung), reading=reading)
            )
        elif found["kana"]:
            sung += found[0]
    return sung + _clean(text[position:]), tuple(readings)


def _clean(text: str) -> str:
    # Taking markup out can bring a letter and its accent together.
    return unicodedata.normalize("NFC", _STRAY_MARK.sub("", text))


def _length_read(word: re.Match[str], reading: str, following: str) -> int:
    """Return how many characters before the bracket the reading covers; 0 for a backing vocal."""
    kanji, tail = word["kanji"], word["tail"]
    sound = reading.translate(TO_KATAKANA)
    endings = [kanji[start:] + tail for start in range(len(kanji))]
    if tail:
        # 想い(おもい) is a reading and 愛してる(ずっと) is not. Only a dictionary can tell.
        known = (len(e) for e in endings if reading.endswith(tail) and sound in readings_of(e))
        return next(known, 0)
    if len(reading) > _MAX_KANA_PER_KANJI * len(kanji) or _SHOUT.fullmatch(reading):
        return 0
    if word["bar"] or len(kanji) == 1:
        return len(kanji)
    # In 毎日故郷(ふるさと) the reading is the last word's alone.
    inflected = sound + following.translate(TO_KATAKANA)
    for ending in endings:
        if sound in readings_of(ending) or inflected in readings_of(ending + following):
            return len(ending)
    # A poetic reading is in no dictionary, but the word that it is given to usually is.
    if len(kanji) > len(reading):
        return next((len(ending) for ending in endings if readings_of(ending)), len(kanji))
    return len(kanji)


@lru_cache(maxsize=4096)
def readings_of(word: str) -> frozenset[str]:
    return frozenset(entry.reading_form() for entry in _dictionary().lookup(word))


def has_standard_ending(word: str, sound: str) -> bool:
    """Whether the word, read as `sound`, has the usual kana after its kanji: 止まる, not 止る."""
    return any(
        _ALL_KANJI.sub("", entry.dictionary_form()) == _ALL_KANJI.sub("", entry.normalized_form())
        for entry in _dictionary().lookup(word)
        if entry.reading_form() == sound
    )


def read_aloud(text: str) -> str:
    """Return the text's most likely reading, in katakana."""
    return "".join(word.reading_form() for word in _dictionary().tokenizer().tokenize(text))


@cache
def _dictionary() -> Any:
    from sudachipy import Dictionary

    return Dictionary(dict="small")
