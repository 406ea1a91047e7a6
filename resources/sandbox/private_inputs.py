"""The untracked files and the variables that a user lets commands have, and their masking."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from dotenv import dotenv_values

_DOTENV = re.compile(r"\.env([.-].*|rc)?|.*\.env")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|PWD|PIN\b|CREDENTIAL", re.IGNORECASE)
# A shorter value, such as `test` or `1`, is also an ordinary word in any runner's output.
_MASKED_ANYWHERE = 6
_SHORTEST_SECRET = 4
_SHORTEST_PART = 8
_NEVER_BY_CHANCE = 12
# Results are read from the masked output, so these must stay, even if one is a made-up password.
_RUNNER_WORDS = (
    "unittest pytest tests Tests passed Passed PASSED passing failed Failed FAILED failures "
    "failing errors Error ERROR skipped SKIPPED pending ignored running result expected total"
)


@dataclass(frozen=True)
class PrivateInputs:
    """`files` maps an entry of the worktree to the user's copy. Never store or log this."""

    files: Mapping[Path, Path] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    committed_paths: str = field(default="", repr=False)
    is_committed: Callable[[str], bool] = lambda text: False

    @cached_property
    def values(self) -> dict[str, str]:
        """Map each value of a variable, or in an included `.env` file, to its name."""
        pairs = [*self.variables.items()]
        for entry, source in self.files.items():
            inside = source.rglob("*env*") if source.is_dir() else ()
            dotenvs = [source] if is_dotenv(entry) else [*filter(is_dotenv, inside)]
            pairs += [pair for each in dotenvs for pair in read_dotenv(each).items()]
        return {value: name for name, value in pairs if value.strip()}

    @cached_property
    def secrets(self) -> dict[str, str]:
        """The values that cannot be in a source file by chance, and are in no committed one."""
        return {
            value: name
            for value, name in self.values.items()
            if len(value) >= (_MASKED_ANYWHERE if _SECRET_NAME.search(name) else _NEVER_BY_CHANCE)
            and not self._is_ordinary(value)
            and not self.is_committed(max(value.splitlines(), key=len))
        }

    @cached_property
    def mask(self) -> Callable[[str], str]:
        """Replaces each value in a command's output with `[masked NAME]`."""
        return self._masker(self.values)

    @cached_property
    def mask_source(self) -> Callable[[str], str]:
        """Replaces only the secrets, so that source code can still be quoted and edited."""
        return self._masker(self.secrets)

    def _is_ordinary(self, value: str) -> bool:
        """Whether output has this text anyway, as it has `test` or the package's name."""
        return value in _RUNNER_WORDS or value in self.committed_paths

    def _masker(self, values: Mapping[str, str]) -> Callable[[str], str]:
        if not values:
            return lambda text: text
        longest_first = sorted(values.items(), key=lambda pair: -len(pair[0]))
        pattern = re.compile("|".join(f"({self._pattern(*pair)})" for pair in longest_first))

        def replacement(found: re.Match[str]) -> str:
            return f"[masked {longest_first[(found.lastindex or 1) - 1][1]}]"

        return partial(pattern.sub, replacement)

    def _pattern(self, value: str, name: str) -> str:
        shortest = _SHORTEST_SECRET if _SECRET_NAME.search(name) else _MASKED_ANYWHERE
        if len(value) >= shortest and not self._is_ordinary(value):
            return "|".join(_spellings(value))
        after_name = (f"(?<={re.escape(name + sign)})" for sign in ("=", '="', "': '", '": "'))
        return rf"(?:{'|'.join(after_name)}){re.escape(value)}(?!\w)"


def is_dotenv(path: Path) -> bool:
    return bool(_DOTENV.fullmatch(path.name))


def read_dotenv(file: Path) -> dict[str, str]:
    text = file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""
    found = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in found.items() if value}


def _spellings(value: str) -> Iterator[str]:
    """Yield patterns for a value: whole, escaped, by line, and as pytest shortens it."""
    lines = [line for line in value.splitlines() if len(line) >= _SHORTEST_PART]
    yield from map(re.escape, dict.fromkeys([repr(value)[1:-1], value, *lines]))
    if len(value) > _SHORTEST_PART:
        start, end = (re.escape(part) for part in (value[:_SHORTEST_PART], value[-_SHORTEST_PART:]))
        yield rf"{start}\S{{0,{len(value)}}}?\.\.\.[^\s'\"]*"
        yield rf"\.\.\.\S{{0,{len(value)}}}?{end}"
