"""The words that the song pages show for codes, in the reader's language."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from babel import Locale, UnknownLocaleError

from pipelines.core.web.messages import translate_stored, with_labels
from pipelines.song_analysis.readings.display import other_readings
from pipelines.song_analysis.request import SongRequest
from pipelines.song_analysis.result import Line, Word
from pipelines.song_analysis.states import SongStepType
from resources.errors import Refused
from resources.languages import default_target
from resources.settings import load_settings
from resources.translation import N_, _, current_language

# Each format's name and use, in the order of the page.
EXPORTS = {
    "html": (N_("Study sheet"), N_("One page to read or print, with the player")),
    "anki": (N_("Anki deck"), N_("The words as flash cards")),
    "srt": (N_("Subtitles (SRT)"), N_("Plain subtitles with the translation")),
    "ass": (N_("Subtitles (ASS)"), N_("Styled subtitles with the translation")),
    "lrc": (N_("Lyrics (LRC)"), N_("Lyrics and translation for music players")),
    "csv": (N_("Word list (CSV)"), N_("The words, for a spreadsheet")),
    "md": ("Markdown", N_("The whole analysis, to read")),
    "json": ("JSON", N_("The whole analysis, for programs")),
}
STEPS: Mapping[str, str] = {
    SongStepType.START: N_("looking up the words"),
    SongStepType.SUMMARIZE: N_("writing the summary"),
    SongStepType.ALIGN: N_("timing the lines"),
    SongStepType.ASSEMBLE: N_("writing the files"),
    SongStepType.VALIDATE: N_("checking the result"),
}
LEVELS = {
    "beginner": N_("Beginner"),
    "intermediate": N_("Intermediate"),
    "advanced": N_("Advanced"),
}
NOTE_KINDS = {"grammar": N_("Grammar:"), "culture": N_("Culture:")}
_LINE_STATES = {
    "pending": N_("waiting"),
    "queued": N_("waiting"),
    "running": N_("being analysed"),
    "retry_wait": N_("will be tried again"),
    "canceling": N_("canceled"),
    "canceled": N_("canceled"),
}
_LINE_FAILURES = {
    "invalid_reply": N_("the model's answer was unusable"),
    "reply_cut_off": N_("the model's answer was cut off"),
    "refused": N_("the model refused it"),
    "request_too_large": N_("too long for the model"),
    "request_rejected": N_("the provider rejected it"),
    "provider_error": N_("the provider had an error"),
    "rate_limited": N_("the provider was busy"),
    "connection_failed": N_("the provider was not reached"),
    "timeout": N_("the provider took too long"),
}
_PARTS_OF_SPEECH = {
    *(N_("noun"), N_("proper noun"), N_("pronoun"), N_("verb"), N_("adjective"), N_("adverb")),
    *(N_("particle"), N_("auxiliary"), N_("auxiliary verb"), N_("copula"), N_("determiner")),
    *(N_("article"), N_("preposition"), N_("conjunction"), N_("interjection"), N_("number")),
    *(N_("numeral"), N_("classifier"), N_("counter"), N_("prefix"), N_("suffix"), N_("phrase")),
}
_COMMON_TARGETS = (
    "zh",
    "zh-Hant",
    "en",
    "ja",
    "ko",
    "es",
    "fr",
    "de",
    "pt",
    "ru",
    "vi",
    "th",
    "id",
)
_COMMON_SOURCES = ("ja", "zh", "yue", "ko", "en", "es", "fr", "de", "pt", "ru", "it", "th")


def line_mark(line: Line) -> tuple[str, str] | None:
    """Return the text and the tone of the mark beside a line, if it has one."""
    if line.state == "failed":
        why = _LINE_FAILURES.get(line.reason or "")
        return _(why) if why else _("not analysed"), "bad"
    if line.state != "succeeded":
        return _(_LINE_STATES[line.state]), "busy" if line.state == "running" else "quiet"
    if line.reason == "redo_failed":
        return _("asking again failed"), "quiet"
    return (_("corrected"), "quiet") if line.corrected else None


def part_of_speech(word: Word) -> str | None:
    name = "proper noun" if word.pos == "name" else word.pos
    return _(name) if name and name in _PARTS_OF_SPEECH else name


def reading_remark(word: Word) -> str:
    """Say why a word's reading may be wrong."""
    values = {"word": word.surface, "reading": word.reading}
    if word.reading_status == "unconfirmed":
        if not (listed := word.dictionary_reading):
            return _("Unconfirmed reading: {word} is {reading} by the model alone", **values)
        return _(
            "Unconfirmed reading: {word} is {reading} by the model, and {listed} in the dictionary",
            **values,
            listed=listed,
        )
    if not word.reading:
        return _("Uncertain reading: no dictionary has {word}", **values)
    if others := ", ".join(other_readings(word)):
        return _("Uncertain reading: {word} {reading}, or else {others}", **values, others=others)
    return _("Uncertain reading: {word} {reading}", **values)


def stored(message: str) -> str:
    """Return a stored warning or reason as a page words it."""
    return with_labels(translate_stored(message), SongRequest)


def language_name(tag: str) -> str:
    if tag == "und":
        return _("Unknown language")
    locale = current_language().locale
    with suppress(ValueError, UnknownLocaleError):
        return Locale.parse(tag, sep="-").get_display_name(locale) or tag
    return tag


def first_target() -> str:
    """Return the language that the form starts with: the setting's, the page's or the user's."""
    with suppress(Refused):  # A bad setting must not take the whole page away.
        if setting := load_settings().to:
            return default_target(setting)
    own, page = default_target(None), current_language().tag.split("-")[0]
    return own if page in ("en", own.split("-")[0]) else page


def target_languages(first: str) -> dict[str, str]:
    return _languages(current_language().locale, (first, *_COMMON_TARGETS))


def source_languages() -> dict[str, str]:
    return _languages(current_language().locale, _COMMON_SOURCES)


@cache
def _languages(locale: str, common: tuple[str, ...]) -> dict[str, str]:
    """Return names by tag: the common languages, then all that have a two-letter code."""
    names = {str(tag): name for tag, name in Locale.parse(locale).languages.items()}
    # GB 18030 keeps the order of ASCII, and has the usual Chinese characters in pinyin order.
    rest = sorted((tag for tag in names if len(tag) == 2), key=lambda t: names[t].encode("gb18030"))
    named = {tag: language_name(tag) for tag in (*common, *rest)}
    return {tag: name for tag, name in named.items() if name != tag or tag in common}
