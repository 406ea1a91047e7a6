"""Read the login cookies from biliup's file, a browser's export or a pasted header."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from resources.errors import Refused, WorkError
from resources.lyric_files import decode_file
from resources.settings import Settings
from resources.system.files import resolve_path

SETTING = "BACKLINE_BILIBILI_COOKIES"

_NEEDED = ("SESSDATA", "bili_jct")
_FORWARDED = (*_NEEDED, "DedeUserID", "DedeUserID__ckMd5", "buvid3")
_FORMS = "biliup's cookies.json, a Netscape cookies.txt, or a Cookie header"
_OWN_DOMAIN = re.compile(r"(\.?(www|api|member))?\.?bilibili\.com", re.IGNORECASE)
# Any space divides the columns, because editors and chat programs turn tabs into spaces.
_NETSCAPE_ROW = re.compile(
    r"^ *(?:#HttpOnly_)?([^#\s]\S*)\s+(?:TRUE|FALSE)\s+\S+\s+(?:TRUE|FALSE)\s+"
    r"(?:[-\d.]+\s+)?(\S+)[ \t]+(\S+)",
    re.MULTILINE | re.IGNORECASE,
)
_HEADER_PAIR = re.compile(r"""(\w+) *= *"?([^;\s"']+)""")


def read_cookies(settings: Settings) -> dict[str, str]:
    """Return only the cookies that Bilibili needs. Errors never show a value."""
    given = settings.bilibili_cookies.get_secret_value() if settings.bilibili_cookies else ""
    if not (given := given.strip()):
        raise WorkError("cookies_missing", f"Bilibili needs a login. Set {SETTING} to {_FORMS}.")
    if any(f"{name}=" in given for name in _NEEDED):
        return _parsed(given, SETTING)
    path = resolve_path(settings.start_folder, given)
    # What does not look like a file name may be a secret that was pasted in its place.
    name = str(path) if path.suffix in (".json", ".txt") else f"The file that {SETTING} names"
    try:
        return _parsed(decode_file(path, name, strict=False), name)
    except OSError as error:
        message = f"{name} cannot be read: {error.strerror}. Set {SETTING} to {_FORMS}."
        raise WorkError("cookies_missing", message) from None
    except Refused:
        raise _unusable(name, "is not a small text file") from None


def _parsed(content: str, name: str) -> dict[str, str]:
    try:
        found = {
            # Some exporters undo the escapes, and a header cannot carry the result.
            cookie: quote(value, safe="%*!$&'()+/:=@")
            for domain, cookie, value in _entries(content.strip())
            if cookie in _FORWARDED and value and _OWN_DOMAIN.fullmatch(domain)
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _unusable(name, "is damaged, or is JSON of another kind") from None
    if missing := [cookie for cookie in _NEEDED if cookie not in found]:
        raise _unusable(name, f"has no {' or '.join(missing)} cookie of bilibili.com")
    return found


def _entries(content: str) -> Iterator[tuple[str, str, str]]:
    """Each cookie's domain, name and value."""
    if content.startswith(("{", "[")):
        document = json.loads(content)
        if isinstance(document, dict):
            document = document.get("cookie_info", document)["cookies"]
        for each in document:
            yield each.get("domain", "bilibili.com"), each["name"], each["value"]
    elif rows := _NETSCAPE_ROW.findall(content):
        yield from rows
    else:
        for name, value in _HEADER_PAIR.findall(content):
            yield "bilibili.com", name, value


def _unusable(name: str, fault: str) -> WorkError:
    advice = f"Log in to Bilibili and save the cookies again, as {_FORMS}."
    return WorkError("cookies_unusable", f"{name} {fault}. {advice}")
