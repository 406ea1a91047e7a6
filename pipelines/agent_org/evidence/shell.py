"""Splits a shell command into simple commands, without running it."""

import re
import shlex
from pathlib import PurePosixPath

_SHELLS = {"sh", "bash", "dash", "zsh"}


def steps(command: str) -> list[list[str]]:
    """Return the words of each simple command, without the variables set in front of it."""
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars="();&|\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    found: list[list[str]] = [[]]
    for word in words:
        if word == "&" and found[-1] and found[-1][-1].endswith((">", "<")):
            continue  # As in 2>&1.
        if word and not word.strip("();&|\n"):
            found.append([])
        elif found[-1][1:] in (["-c"], ["-ec"], ["-lc"]) and is_shell(found[-1][0]):
            found[-1:] = [*steps(word), []]
        elif found[-1] or not re.match(r"\w+=", word):
            found[-1].append(word)
    return [step for step in found if step]


def is_shell(word: str) -> bool:
    return PurePosixPath(word).name in _SHELLS


def arguments_of(program: str, step: list[str]) -> list[str] | None:
    """Return the arguments that a step gives to a matching program, or None if it calls none."""
    for index, word in enumerate(step):
        if re.fullmatch(program, PurePosixPath(word).name):
            return step[index + 1 :]
    return None
