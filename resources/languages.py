"""Language tags, from the codes and names that people type."""

from babel import Locale, UnknownLocaleError, default_locale

from resources.errors import Refused, blaming_setting
from resources.translation import _

# Country codes that people often type for the language.
_ALIASES = {"jp": "ja", "cn": "zh", "kr": "ko", "zh-cn": "zh", "zh-hans": "zh", "zh-hans-cn": "zh"}


def language_tag(typed: str) -> str:
    """`English`, `en` and `EN` all give `en`; `zh_TW` gives `zh-Hant-TW`."""
    wanted = typed.strip().replace("_", "-").casefold()
    try:
        locale = Locale.parse(_ALIASES.get(wanted, wanted), sep="-")
    except (ValueError, UnknownLocaleError):
        return _tag_by_name(wanted, typed)
    return str(locale).replace("_", "-")


def language_name(tag: str) -> str:
    """The English name, for prompts and messages."""
    if tag == "zh":
        return "Chinese (Simplified)"
    try:
        return Locale.parse(tag, sep="-").english_name or tag
    except (ValueError, UnknownLocaleError):
        return str(Locale("en").languages.get(tag, tag))


def users_language() -> str:
    """The language of the user's locale, else English."""
    try:
        locale = Locale.parse(default_locale("LC_MESSAGES") or "en")
    except (ValueError, UnknownLocaleError):
        return "en"
    # The region is dropped so that a song keeps its identity between en_US and en_GB.
    return "zh-Hant" if locale.script == "Hant" else locale.language


def _tag_by_name(name: str, typed: str) -> str:
    for speaker in ("en", "zh", "zh_Hant", "ja", "ko"):
        for code, known in Locale.parse(speaker).languages.items():
            if name in (known.casefold(), code):
                tag = str(code).replace("_", "-")
                return _ALIASES.get(tag.casefold(), tag)
    raise Refused(
        _("{text} is not a known language. Use a code such as en, ja or zh-Hant.", text=repr(typed))
    )


def default_target(setting: str | None) -> str:
    """Return the language to translate into: that of BACKLINE_TO, or else the user's."""
    with blaming_setting("BACKLINE_TO"):
        return language_tag(setting) if setting else users_language()
