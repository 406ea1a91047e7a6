"""Lists the readings that the dictionaries and the rules for numbers allow for a spelling."""

import re
import unicodedata
from collections.abc import Iterator

from pipelines.song_analysis.readings.japanese import jmdict, kana, sudachi
from pipelines.song_analysis.readings.japanese.romaji import PARTICLES
from pipelines.song_analysis.readings.scripts import DIGITS, HAN

_MAX_ENTRY_LENGTH = 10
_MAX_WORD_LENGTH = 40
_MAX_KANA_PER_KANJI = 5

needs_reading = re.compile(f"[{HAN}{DIGITS}ヶ]").search


def listed(spelling: str) -> tuple[str, ...]:
    """Return the dictionaries' readings of `spelling` as one entry, with those of names last."""
    entries = sudachi.entries(spelling)
    readings = (
        read_number(spelling),
        *(entry.reading for entry in entries if not entry.is_name),
        "ついたち" if spelling in ("一日", "1日", "１日") else None,
        *jmdict.readings(spelling),
        *(entry.reading for entry in entries),
    )
    return tuple(dict.fromkeys(filter(None, readings)))


def composed(surface: str, reading: str) -> str | None:
    """Return `reading` in standard spelling, if entries and regular sound changes produce it."""
    if len(surface) > _MAX_WORD_LENGTH:
        return None
    whole, unknown = _structure(surface)
    # For each length of the surface: how much of the reading it can use up, and spelled how.
    reached: list[dict[int, str]] = [{0: ""}, *({} for _ in surface)]
    for start, ways in enumerate(reached[:-1]):
        if not ways:
            continue
        for end, given, spelled in _steps(surface, start, whole):
            for used, so_far in ways.items():
                if reading.startswith(given, used):
                    reached[end].setdefault(used + len(given), so_far + spelled)
        if start in unknown:
            for used, so_far in ways.items():
                for stop in range(used + 1, min(used + _MAX_KANA_PER_KANJI, len(reading)) + 1):
                    reached[start + 1].setdefault(stop, so_far + reading[used:stop])
    return reached[-1].get(len(reading))


def _structure(surface: str) -> tuple[list[range], set[int]]:
    """Return the spans of known words, and the positions of kanji that no dictionary reads."""
    whole: list[range] = []
    unknown: set[int] = set()
    start = 0
    for morpheme in sudachi.morphemes(surface):
        span = range(start, start + len(morpheme.surface))
        if morpheme.reading is None:
            unknown.update(index for index in span if needs_reading(surface[index]))
        elif not (morpheme.is_name or morpheme.is_numeral):
            whole.append(span)
        start = span.stop
    return whole, unknown


def _steps(surface: str, start: int, whole: list[range]) -> Iterator[tuple[int, str, str]]:
    """Yield each next step from `start`: its end, its reading as given, and its spelling."""
    for end in range(start + 1, min(start + _MAX_ENTRY_LENGTH, len(surface)) + 1):
        spelling = surface[start:end]
        if not needs_reading(spelling):
            shown = kana.hiragana(spelling)
            yield end, "".join(filter(str.isalnum, shown)), shown
            if shown in PARTICLES:
                yield end, PARTICLES[shown], shown
            continue
        # A known word is not read kanji by kanji: 今日 is never いまひ, nor 食べる しょくべる.
        if any(start in word and end <= word.stop and end - start < len(word) for word in whole):
            continue
        repeats = spelling == "々" and start > 0
        for reading in listed(surface[start - 1] if repeats else spelling):
            forms = {reading, kana.voiced(reading), kana.plosive(reading)} if start else {reading}
            if end < len(surface):
                forms |= {kana.clipped(form) for form in forms}
            yield from ((end, form, form) for form in sorted(forms))


def first_part(kanji: str, reading: str, cut: int) -> str | None:
    """Return the part of a compound's reading for `kanji[:cut]`: がっ for 学 in 学校."""
    if len(kanji) > _MAX_WORD_LENGTH or not kanji.isprintable():
        return None
    heads = {form for head in listed(kanji[:cut]) for form in (head, kana.clipped(head))}
    tails = {
        form
        for tail in listed(kanji[cut:])
        for form in (tail, kana.voiced(tail), kana.plosive(tail))
    }
    boundaries = (
        at for at in range(1, len(reading)) if reading[:at] in heads and reading[at:] in tails
    )
    return next((reading[:at] for at in boundaries), None)


def stem(surface: str, reading: str) -> str:
    """Return the reading of a word's leading kanji, which inflection does not change."""
    pieces = kana.furigana(surface, reading)
    return (pieces[0][1] or "") if pieces else reading


_KANJI_DIGITS = str.maketrans("〇零一二三四五六七八九", "00123456789", ",")
_DIGITS = ("", "いち", "に", "さん", "よん", "ご", "ろく", "なな", "はち", "きゅう")
_UNITS = {
    "億": (10**8, "おく"), "万": (10**4, "まん"), "千": (1000, "せん"), "百": (100, "ひゃく"),
    "十": (10, "じゅう"),
}  # fmt: skip
_NATIVE = ("ひと", "ふた", "みっ", "よっ", "いつ", "むっ", "なな", "やっ", "ここの")
_DAYS = ("ふつ", "みっ", "よっ", "いつ", "むい", "なの", "よう", "ここの", "とお")
_IRREGULAR = {
    **{(number, "つ"): stem + "つ" for number, stem in enumerate(_NATIVE, 1)},
    **{(number, "日"): stem + "か" for number, stem in enumerate(_DAYS, 2)},
    (14, "日"): "じゅうよっか", (20, "日"): "はつか", (24, "日"): "にじゅうよっか",
    (1, "人"): "ひとり", (2, "人"): "ふたり", (20, "歳"): "はたち", (4, "月"): "しがつ",
    (20, "才"): "はたち", (3, "階"): "さんがい", (3, "軒"): "さんげん", (0, "時"): "れいじ",
}  # fmt: skip
_COUNTERS = {
    "日": "にち", "人": "にん", "月": "がつ", "時": "じ", "本": "ほん", "分": "ふん", "杯": "はい",
    "匹": "ひき", "歩": "ほ", "発": "はつ", "泊": "はく", "遍": "へん", "年": "ねん",
}  # fmt: skip
# These count with the native ひと, as in ひとつぶ.
NATIVE_COUNTERS = {
    "粒": "つぶ", "晩": "ばん", "言": "こと", "口": "くち", "雫": "しずく", "筋": "すじ",
    "夏": "なつ", "冬": "ふゆ", "間": "ま", "切れ": "きれ", "欠片": "かけら", "握り": "にぎり",
    "駅": "えき", "束": "たば", "箱": "はこ", "皿": "さら", "部屋": "へや",
}  # fmt: skip


def read_number(numeral: str, counter: str = "", counter_reading: str = "") -> str | None:
    """Read a number with its counter: さんぼん for 3 and 本. None if it is not read by value."""
    if counter == "日間":
        days = read_number(numeral, "日")
        return days and days + "かん"
    if numeral.startswith("何"):
        unit = _UNITS.get(numeral[1:], (0, None if numeral[1:] else ""))[1]
        if unit is None:
            return None
        return _fused(_fused("なん", unit), _COUNTERS.get(counter, counter_reading))
    value = _value(unicodedata.normalize("NFKC", numeral).translate(_KANJI_DIGITS))
    if value is None:
        return None
    if (value, counter) in _IRREGULAR:
        return _IRREGULAR[value, counter]
    if value in (1, 2) and counter in NATIVE_COUNTERS:
        return _NATIVE[value - 1] + NATIVE_COUNTERS[counter]
    number = _spoken(value) or "ぜろ"
    if counter in ("時", "時間", "人", "年", "年間", "円"):
        number = re.sub("よん$", "よ", number)
    if counter in ("時", "時間", "月") or (counter == "日" and value > 10):
        number = re.sub("なな$", "しち", re.sub("きゅう$", "く", number))
    return _fused(number, _COUNTERS.get(counter, counter_reading))


def _value(numeral: str) -> int | None:
    if re.fullmatch("0|[1-9][0-9]{0,11}", numeral):
        return int(numeral)
    for sign, (size, _) in _UNITS.items():
        if numeral.count(sign) == 1:
            high, low = numeral.split(sign)
            times, rest = _value(high or "1"), _value(low or "0")
            if times is None or rest is None or rest >= size or times >= 10**4:
                return None
            return times * size + rest
    return None


def _spoken(value: int) -> str:
    for size, name in _UNITS.values():
        if value >= size:
            times, rest = divmod(value, size)
            head = name if times == 1 and size < 10**4 else _fused(_spoken(times), name)
            return head + _spoken(rest)
    return _DIGITS[value]


def _fused(number: str, counter: str) -> str:
    if not counter:
        return number
    if counter == "つ":  # 百八つ: the last digit takes its native reading
        digit = next((n for n in range(1, 10) if number.endswith(_DIGITS[n])), None)
        if digit:
            return number.removesuffix(_DIGITS[digit]) + _IRREGULAR[digit, "つ"]
    before_k_or_h = counter[0] in "かきくけこはひふへほ"
    if (number.endswith(("いち", "はち", "じゅう")) and kana.voiced(counter) != counter) or (
        number.endswith(("ろく", "ゃく")) and before_k_or_h
    ):
        return number[:-1] + "っ" + kana.plosive(counter)
    if number.endswith("ん") and counter in ("ふん", "ほ", "はつ", "はく"):
        return number + kana.plosive(counter)
    voices = counter in ("ほん", "はい", "ひき", "へん", "ひゃく", "せん")
    if voices and number.endswith("ん") and not number.endswith("よん"):
        return number + kana.voiced(counter)
    return number + counter
