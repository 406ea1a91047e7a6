"""The console's messages, and their gettext catalogues.

`python -m tests.support.catalogues [FILE.json]` rewrites the catalogues from the source, and prints
the messages that lack a translation. The file holds translations to fill in, by English text.
"""

import io
import json
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

from babel.messages import Catalog, extract, pofile

from backline import registry

ROOT = Path(__file__).parents[2]
LOCALE = "zh_CN"
PACKAGES = ("backline", "pipelines", "resources")
_METHODS = {".py": "python", ".js": "javascript", ".html": "jinja2.ext:babel_extract"}
_OPTIONS = {"silent": "false", "template_string": True, "parse_template_string": True}
_KEYWORDS = {"_": None, "N_": None, "ngettext": (1, 2)}
_HEADER = "# Backline's console in Simplified Chinese. The translation is model-written."


def source_files(*suffixes):
    found = (path for package in PACKAGES for path in (ROOT / package).rglob("*"))
    return sorted(path for path in found if path.suffix in suffixes)


def catalogue_for(path):
    """A pipeline with pages has a catalogue of its own. All else is in the console's."""
    top, package = path.relative_to(ROOT).parts[:2]
    own = ROOT / top / package / "web"
    has_own = top == "pipelines" and (own / "templates").is_dir()
    return (own if has_own else ROOT / "backline" / "console") / f"{LOCALE}.po"


def used_messages():
    """Return the message ids of each catalogue. One with a plural is a pair."""
    found = defaultdict(set)
    for path in source_files(*_METHODS):
        text = path.read_bytes()
        if b"_(" in text or b"ngettext(" in text:
            method = _METHODS[path.suffix]
            calls = extract.extract(method, io.BytesIO(text), _KEYWORDS, options=_OPTIONS)
            found[catalogue_for(path)] |= {message for _line, message, *_rest in calls}
    for path in source_files(".toml"):
        if path.name == "advice.toml":
            for table in tomllib.loads(path.read_text("utf-8")).values():
                texts = [table.get(key) for key in ("heading", "todo", "button", "confirm")]
                found[catalogue_for(path)] |= {*texts, *table.get("link", ())[1:]}
    for module in registry.modules("web"):
        texts = found[catalogue_for(Path(module.__file__))]
        texts |= {*module.WEB.navigation.values(), *module.WEB.pages}
        for form in module.WEB.forms:
            texts |= {form.heading, form.button}
            for field in form.request.inputs():
                texts |= set(field.form_texts)
    shared = found[catalogue_for(ROOT / "backline" / "console")]
    return {
        path: (ids if ids is shared else ids - shared) - {None, ""} for path, ids in found.items()
    }


def stored_messages(path):
    """Return a catalogue's translations, by message id."""
    messages = pofile.read_po(io.BytesIO(path.read_bytes())) if path.exists() else ()
    return {
        message.id: message.string[0] if message.pluralizable else message.string
        for message in messages
        if message.id
    }


def singular(message):
    return message if isinstance(message, str) else message[0]


def rewrite(new):
    used = used_messages()
    known = {singular(k): v for path in used for k, v in stored_messages(path).items() if v} | new
    for path, ids in used.items():
        catalogue = Catalog(LOCALE)
        for message in sorted(ids, key=singular):
            text = known.get(singular(message), "")
            catalogue.add(message, text if isinstance(message, str) else (text,)).flags.clear()
            if not text:
                print(f"{path.relative_to(ROOT).parts[1]}: {json.dumps(singular(message))}")
        written = io.BytesIO()
        pofile.write_po(written, catalogue, width=0, no_location=True, omit_header=True)
        header = f'{_HEADER}\nmsgid ""\nmsgstr ""\n"Language: {LOCALE}\\n"\n'
        header += '"Content-Type: text/plain; charset=utf-8\\n"\n'
        header += '"Plural-Forms: nplurals=1; plural=0;\\n"\n\n'
        path.write_bytes(header.encode() + written.getvalue().rstrip() + b"\n")


if __name__ == "__main__":
    rewrite(json.loads(Path(sys.argv[1]).read_text("utf-8")) if sys.argv[1:] else {})
