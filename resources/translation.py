"""Messages in the reader's language. Outside a request to the console, that is English.

A translated message is for showing only. Whatever is stored stays English.
"""

import gettext
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

CATALOGUE_SUFFIX = ".po"


@dataclass(frozen=True)
class Language:
    # As in HTML's `lang`.
    tag: str
    # Its name in itself.
    name: str
    translations: gettext.NullTranslations
    # The English of its messages that have `{fields}`.
    templates: tuple[str, ...] = ()

    @property
    def locale(self) -> str:
        return self.tag.replace("-", "_")


ENGLISH = Language("en", "English", gettext.NullTranslations())
_current = ContextVar("language", default=ENGLISH)


def load_language(tag: str, name: str, folders: Iterable[Path]) -> Language:
    """Join the language's gettext catalogues, such as `zh_CN.po`, from those folders with one."""
    from babel.messages import Catalog, mofile, pofile

    joined, compiled = Catalog(locale := tag.replace("-", "_")), io.BytesIO()
    for folder in folders:
        if (path := folder / f"{locale}{CATALOGUE_SUFFIX}").is_file():
            for message in pofile.read_po(io.BytesIO(path.read_bytes())):
                if message.id:
                    joined[message.id] = message
    mofile.write_mo(compiled, joined)
    compiled.seek(0)
    templates = tuple(each.id for each in joined if isinstance(each.id, str) and "{" in each.id)
    return Language(tag, name, gettext.GNUTranslations(compiled), templates)


def current_language() -> Language:
    return _current.get()


@contextmanager
def using_language(language: Language) -> Iterator[None]:
    token = _current.set(language)
    try:
        yield
    finally:
        _current.reset(token)


def _(text: str, /, **values: object) -> str:
    """Translate `text`, and fill in its `{fields}`."""
    translated = text and _current.get().translations.gettext(text)
    return translated.format(**values) if values else translated


def ngettext(singular: str, plural: str, n: int, /, **values: object) -> str:
    """Translate the form for the number `n`, and fill in `{n}` and the other fields."""
    return _current.get().translations.ngettext(singular, plural, n).format(n=n, **values)


def N_(text: str) -> str:
    """Mark a constant for the catalogues. `_` translates it when it is shown."""
    return text
