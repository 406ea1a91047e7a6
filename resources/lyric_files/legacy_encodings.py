"""Guessing the encoding of text that is not Unicode.

chardet does well on one language, but takes Japanese saved in GBK for EUC-JP and has little to go
on in a short lyric. So the East Asian encodings are also judged by the characters they give.
"""

import re

from resources.lyric_files.limits import Unusable

_EAST_ASIAN = {
    "gb18030": ("gb",),
    "cp932": ("cp932", "shift"),
    "cp949": ("cp949", "euc-kr"),
    "cp950": ("big5",),
    "big5hkscs": ("big5",),
    "euc_jp": ("euc-j",),
}
_SINGLE_BYTE = (*(f"cp125{digit}" for digit in "201345678"), "cp874", "koi8-r")

_FREQUENT = frozenset(
    "的一是不了我你他她在有人这這那个個们們来來去到上下中大小天地心爱愛情想要会會能说說看见見没沒"
    "好美花月日风風雨雪云雲山水海河川星光夜空梦夢生世界时時间間年今明春秋冬夏白青红紅家回过過都也"
    "就只还還再为為如果让讓给給把被和与與里裡着著得无無多少长長远遠走飞飛开開手眼泪淚笑歌声聲听聽"
    "知道相思念忘记記等身边邊前后後起出自己可以谁誰什么麼样樣最真永难難故乡鄉路行子女色香满滿又将"
    "君僕私何恋涙胸言葉気持誰度抱信続強優届名朝昨未変遠逢合目本当中音彼桜郷思感切全同独幸願輝"
    "가나다라마바사아자하고는은을를이그너내네난날널우리요지서어에게도로만면해했한수없있거것말맘음"
    "랑속눈물밤별빛꿈길시간오늘제여기저보봐싶니까대당신의와과들러려처럼같함께모든두더또잊못안넘개"
    "，。、！？「」…　（）："
)
_KANA = re.compile("[ぁ-んァ-ヶー]")
_IMPLAUSIBLE = re.compile("[\x80-\x9f\ue000-\uf8ff\ufffd\uff61-\uff9fㄅ-ㆎゎゐゑヮヰヱヵ]")
_MARKUP = re.compile(rb"\[[\d:. ]+\]|<[\d:.]+>|^[\d:,. >-]+|^Dialogue:[ -~]*,,")
_SAMPLE = 8_000


def likely_encodings(data: bytes) -> list[str]:
    """The best guess, followed by another if one is about as likely and reads differently."""
    import chardet

    sample = _telling_part(data)
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=(*_SINGLE_BYTE, "gb18030", "cp932", "cp949", "big5hkscs", "euc_jis_2004"),
    )
    confidence = {g["encoding"].lower(): g["confidence"] for g in guesses if g["encoding"]}
    favourite = next(iter(confidence), "")

    wide = {
        encoding: _plausibility(sample, encoding) + 0.15 * favourite.startswith(names)
        for encoding, names in _EAST_ASIAN.items()
    }
    # Accented Latin letters come one at a time, and East Asian bytes in runs.
    if max(wide.values()) >= 0.3 and re.search(rb"[\x80-\xff].[\x80-\xff].", sample):
        return _leaders(sample, wide, margin=0.1)

    narrow = {name: score for name, score in confidence.items() if _is_single_byte(name)}
    if not narrow:
        if max(wide.values()) > 0:
            return _leaders(sample, wide, margin=0.3)
        raise Unusable("its encoding could not be told. Name it with --encoding.")
    best = max(narrow.values())
    # Western European is by far the most used, so it takes a close call.
    narrow = {_python_name(name): score / (best or 1) for name, score in narrow.items()}
    if "cp1252" in narrow:
        narrow["cp1252"] += 0.05
    return _leaders(sample, narrow, margin=0.03)


def _telling_part(data: bytes) -> bytes:
    """Distinct rows around the first byte beyond ASCII, without their times."""
    first = re.search(rb"[\x80-\xff]", data)
    start = max(0, first.start() - 500) if first else 0
    rows = data[start : start + 4 * _SAMPLE].splitlines()
    return b"\n".join(dict.fromkeys(_MARKUP.sub(b"", row) for row in rows))[:_SAMPLE] + b"\n"


def _plausibility(sample: bytes, encoding: str) -> float:
    """The share of frequent characters, less a penalty for those that lyrics hardly hold."""
    # The last character may have been cut in half.
    text = sample.decode(encoding, "replace").rstrip().removesuffix("\ufffd")
    wide = [character for character in text if not character.isascii()]
    frequent = sum(character in _FREQUENT for character in wide) + 0.8 * len(_KANA.findall(text))
    return (frequent - 2 * len(_IMPLAUSIBLE.findall(text))) / max(1, len(wide))


def _is_single_byte(name: str) -> bool:
    return _python_name(name) in _SINGLE_BYTE


def _python_name(name: str) -> str:
    return name.replace("windows-", "cp")


def _leaders(sample: bytes, scores: dict[str, float], margin: float) -> list[str]:
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    text = sample.decode(best, "replace")
    close = (other for other in others if scores[best] - scores[other] < margin)
    return [best, *[other for other in close if sample.decode(other, "replace") != text][:1]]
