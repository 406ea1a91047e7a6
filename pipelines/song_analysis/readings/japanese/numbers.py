"""Read numbers and their counters, which Sudachi reads digit by digit and without sound changes."""

import re
import unicodedata

from pipelines.song_analysis.readings.japanese import kana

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
}  # fmt: skip
_COUNTERS = {
    "日": "にち", "人": "にん", "月": "がつ", "時": "じ", "本": "ほん", "分": "ふん", "杯": "はい",
    "匹": "ひき", "歩": "ほ", "発": "はつ", "泊": "はく", "遍": "へん", "年": "ねん",
}  # fmt: skip
# These count with the native ひと, as in ひとつぶ.
NATIVE_COUNTERS = frozenset("粒晩言口雫筋夏冬")


def read(numeral: str, counter: str = "", counter_reading: str = "") -> str | None:
    """Read a number with its counter: さんぼん for 3 and 本. None if it is not read by value."""
    value = _value(unicodedata.normalize("NFKC", numeral).translate(_KANJI_DIGITS))
    if value is None:
        return None
    if (value, counter) in _IRREGULAR:
        return _IRREGULAR[value, counter]
    if value == 1 and counter in NATIVE_COUNTERS:
        return "ひと" + counter_reading
    number = _spoken(value) or "ぜろ"
    if counter in ("時", "時間", "人", "年", "年間", "円"):
        number = re.sub("よん$", "よ", number)
    if counter in ("時", "月"):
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
