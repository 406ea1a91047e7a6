import re


def parse_duration(text):
    """Return the seconds in a text such as `1h30m`."""
    match = re.fullmatch(r"(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?", text)
    if not (text and match):
        raise ValueError(f"not a duration: {text!r}")
    hours, minutes, seconds = map(int, match.groups("0"))
    return hours * 3600 + minutes * 60 + seconds
