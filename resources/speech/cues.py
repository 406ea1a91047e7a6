"""Timed pieces of a transcript, and the removal of Whisper's hallucinations from them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from resources.frozen import Frozen
from resources.media.pcm import Pcm

# A few steps of a 16-bit sample, so that dither counts as silence too.
_SILENT_PEAK = 4 / 32768
_SHORTEST_MS = 200
# Songs repeat themselves, but seldom this often in a row.
_MAX_REPEATS = 4
_LOOP = re.compile(rf"(\D.{{0,79}}?)\1{{{_MAX_REPEATS},}}")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_ANNOTATION = re.compile(r"\[[^\]]*\]|[♩♪♫♬🎵🎶\ufffd]|^\s*[(（*][^)）*]*[)）*]\s*$")
# Whisper learnt from subtitled videos, and fills music and noise with how those end.
_STOCK_PHRASE = re.compile(
    "|".join(
        (
            r"amara\.org|subtitle[sd] by|caption(s|ed|ing) by|transcri(bed|ption) by",
            r"thank(s| you)( \w+){0,2} for watching|(like (and|&)|please|forget to) subscribe",
            r"subscribe to (my|our|the) channel|see you in the next (video|one)",
            r"sous-titr(es|age)|merci d'avoir regardé|abonnez-vous",
            r"subtítulos (por|realizados)|suscríbete|gracias por ver",
            r"untertitel(ung)? (im auftrag|von|der|des)|fürs zuschauen",
            r"legendas? (pela|por)|obrigad[oa] por assistir",
            r"sottotitoli (creati|a cura|e revisione)",
            r"субтитр|спасибо за просмотр|продолжение следует|подписывайтесь",
            r"字幕(由|by|组|組|提供|志愿者|志願者|制作|製作)|(谢谢|謝謝|感谢|感謝)(大家)?(观看|觀看|收看)",
            r"(点赞|點贊|點讚|按讚).{0,3}(订阅|訂閱)|独播剧场|獨播劇場|明镜与点点|明鏡與點點",
            r"ご視聴.{0,6}ありがとう|チャンネル登録|시청해 ?주셔서|구독.{0,3}좋아요|đăng ký kênh",
            r"^\W*(you|thank you|(\w+ )?music|musique|música|musik|音乐|音樂|音楽)\W*$",
        )
    ),
    re.IGNORECASE,
)
# Streamers do say these phrases. Whisper is then sure both of the speech and of its words.
_SURE_NO_SPEECH = 0.2
_SURE_LOG_PROBABILITY = -0.6


class SpeechCue(Frozen):
    """Transcribed text. `no_speech` and `log_probability` are Whisper's scores, if given."""

    start_ms: int
    end_ms: int
    text: str
    language: str | None = None
    no_speech: float | None = None
    log_probability: float | None = None


def clean(
    raw_cues: Iterable[SpeechCue], audio: Pcm, start_ms: int, end_ms: int
) -> tuple[SpeechCue, ...]:
    """Return the plausible cues from `start_ms` to `end_ms`, in order and without overlaps."""
    cues: list[SpeechCue] = []
    for cue in _without_loops(sorted(raw_cues, key=lambda cue: cue.start_ms)):
        if cue.end_ms < start_ms or _is_hallucination(cue):
            continue
        begins = max(cue.start_ms, cues[-1].end_ms if cues else start_ms)
        ends = min(max(cue.end_ms, begins + _SHORTEST_MS), end_ms)
        if begins < ends and not is_silent(audio, begins, ends):
            cues.append(cue.model_copy(update={"start_ms": begins, "end_ms": ends}))
    return tuple(cues)


def is_silent(audio: Pcm, start_ms: int, end_ms: int) -> bool:
    return bool(np.abs(audio.read(start_ms, end_ms)).max(initial=0) <= _SILENT_PEAK)


def _without_loops(cues: Iterable[SpeechCue]) -> Iterator[SpeechCue]:
    """Cut a repetition loop to its first occurrence, which was often really sung."""
    tidy = (cue.model_copy(update={"text": _tidy(cue.text)}) for cue in cues)
    for letters, same in groupby(tidy, key=lambda cue: re.sub(r"[\W_]", "", cue.text.casefold())):
        run = list(same)
        if letters:
            yield from run if len(run) <= _MAX_REPEATS else run[:1]


def _tidy(text: str) -> str:
    text = _ANNOTATION.sub("", _UNPRINTABLE.sub(" ", unicodedata.normalize("NFC", text)))
    return _LOOP.sub(r"\1", " ".join(text.split())).strip()


def _is_hallucination(cue: SpeechCue) -> bool:
    doubtful = (cue.no_speech or 0) > _SURE_NO_SPEECH or (
        (cue.log_probability or 0) < _SURE_LOG_PROBABILITY
    )
    return doubtful and _STOCK_PHRASE.search(cue.text) is not None
