"""Read files, diffs and logs from git's object store."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass

from resources.git.command import Git, GitError
from resources.text import printable

LARGE_BYTES = 8 * 2**20
ABSENT, FILE, LINK, SUBMODULE = "000000", "100644", "120000", "160000"
_FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True)
class Change:
    """One path's content in two commits; None where it is absent.

    A file over `LARGE_BYTES` is replaced by a NUL byte and a line with its size and id.
    """

    path: str
    before: bytes | None
    after: bytes | None


@dataclass(frozen=True)
class TreeEntry:
    """The mode and object id of one path in a tree."""

    mode: str
    id: str


def find(git: Git, ref: str) -> str | None:
    if printable(ref) != ref or ref.startswith("-"):
        return None
    result = git.attempt("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
    if b"not a git repository" in result.stderr:
        raise git.failure(result)
    found = result.stdout.decode().strip()
    return found if not result.returncode and _FULL_ID.fullmatch(found) else None


def resolve(git: Git, ref: str) -> str:
    """Return the full commit id, which is safe anywhere on a command line."""
    found = ref if _FULL_ID.fullmatch(ref) else find(git, ref)
    if found is None:
        raise GitError(f"{git.place} has no commit named '{printable(ref)}'.")
    return found


def is_ancestor(git: Git, older: str, newer: str) -> bool:
    return git.answer("merge-base", "--is-ancestor", older, newer) is not None


def entries(git: Git, commit: str, *paths: str) -> dict[str, TreeEntry]:
    found = {}
    literal = git.using(GIT_LITERAL_PATHSPECS="1")
    for record in literal.records("ls-tree", "-r", "--full-tree", commit, "--", *paths):
        facts, path = record.split("\t", 1)
        mode, _, object_id = facts.split()
        found[path] = TreeEntry(mode, object_id)
    return found


def read(git: Git, commit: str, path: str) -> bytes | None:
    if "\0" in path or {"", ".", ".."} & set(path.split("/")):
        return None
    entry = entries(git, commit, path).get(path)
    if entry is None:
        return None
    return entry.id.encode() if entry.mode == SUBMODULE else git.run("cat-file", "blob", entry.id)


def changed_entries(git: Git, old: str, new: str) -> dict[str, tuple[TreeEntry, TreeEntry]]:
    records = git.records(
        "diff-tree", "-r", "--no-renames", "--ignore-submodules=none", old, new, "--"
    )
    found = {}
    for facts, path in zip(records[::2], records[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = facts.removeprefix(":").split()
        found[path] = TreeEntry(old_mode, old_id), TreeEntry(new_mode, new_id)
    return found


def changes(git: Git, old: str, new: str) -> list[Change]:
    changed = changed_entries(git, old, new)
    sides = [entry for pair in changed.values() for entry in pair]
    blobs = _blobs(git, {entry.id for entry in sides if entry.mode not in (ABSENT, SUBMODULE)})

    def content(entry: TreeEntry) -> bytes | None:
        return entry.id.encode() if entry.mode == SUBMODULE else blobs.get(entry.id)

    return [Change(path, content(was), content(now)) for path, (was, now) in changed.items()]


def _blobs(git: Git, ids: set[str]) -> dict[str, bytes]:
    """Read any number of blobs with two git calls."""
    blobs, small = {}, {}
    for line in _batch(git, "--batch-check", ids).decode().splitlines():
        blob, *_, size = line.split()
        if size == "missing":
            raise GitError(f"{git.place} lacks the object {blob}. Check it with `git fsck`.")
        if int(size) > LARGE_BYTES:
            blobs[blob] = f"\0A large file of {size} bytes, {blob}\n".encode()
        else:
            small[blob] = int(size)
    stream = io.BytesIO(_batch(git, "--batch", small))
    for blob, length in small.items():
        stream.readline()
        blobs[blob] = stream.read(length)
        stream.readline()
    return blobs


def _batch(git: Git, mode: str, ids: Iterable[str]) -> bytes:
    return git.run("cat-file", mode, "--buffer", stdin="".join(f"{i}\n" for i in ids).encode())
