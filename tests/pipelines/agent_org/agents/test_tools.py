"""What each tool does to real files, and what it refuses."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from pipelines.agent_org.agents import tools
from pipelines.agent_org.agents.files import TextFile, ToolError
from pipelines.agent_org.agents.tools import MAX_CHARACTERS, Action, Tools
from tests.pipelines.agent_org.agents.worktree import sandbox_for

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
SECRET = "only for the user"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def use(folder):
    sandbox = sandbox_for(folder)
    (folder / "a.py").write_text("one\ntwo\nthree\n")

    def use(tool, seconds=60, **fields):
        action = TypeAdapter(Action).validate_python({"tool": tool, **fields})
        return Tools(folder, sandbox, seconds).use(action, None, lambda intent: None)

    return use


def test_reading_a_folder_lists_it_without_git(use, folder):
    (folder / "src").mkdir()
    assert use("read").output == "Lines 1-2 of 2.\na.py\nsrc/"


def test_a_long_file_is_read_whole_in_bounded_pages(use, folder):
    lines = [f"line {number} " + "x" * 50 for number in range(1000)]
    (folder / "long").write_text("\n".join(lines))
    seen = []
    while len(seen) < len(lines):
        output = use("read", path="long", start_line=len(seen) + 1).output
        assert len(output) <= MAX_CHARACTERS
        heading, *page = output.split("\n")
        seen += page
        assert (f"start_line {len(seen) + 1}." in heading) == (len(seen) < len(lines))
    assert seen == lines


def test_a_path_as_the_sandbox_shows_it_is_understood(use):
    inside = use("run", command="pwd").output.split("\n")[1]
    assert use("read", path=f"{inside}/a.py", start_line=3).output.endswith("\nthree")


@pytest.mark.parametrize(
    "path",
    [
        "../outside/secret",
        "{outside}/secret",
        "door/secret",
        "door/new",
        "maze/secret",
        ".git",
        "sub/.git/config",
        ".GIT/config",
        "to_git/config",
    ],
)
def test_no_tool_reaches_out_of_the_folder_or_into_git(use, folder, tmp_path, path):
    guarded = [tmp_path / "outside/secret", folder / "sub/.git/config"]
    for file in guarded:
        file.parent.mkdir(parents=True)
        file.write_text(SECRET)
    plant = "ln -s ../outside door; ln -s loop loop; ln -s loop/../door maze; ln -s sub/.git to_git"
    assert use("run", command=plant).ok
    fields = {"pattern": "only", "old": "only", "new": "all", "content": "mine"}
    for tool in ("read", "search", "edit", "write", "delete"):
        result = use(tool, path=path.format(outside=tmp_path / "outside"), **fields)
        assert not result.ok
        assert SECRET not in result.output
    assert use("search", pattern="only").output == "Nothing matches."
    for file in guarded:
        assert [each.read_text() for each in file.parent.iterdir()] == [SECRET]


def test_a_link_out_can_be_deleted_but_not_used(use, folder, tmp_path):
    (tmp_path / "secret").write_text(SECRET)
    for name in ("link", ".backline-write.part"):
        (folder / name).symlink_to(tmp_path / "secret")
    assert not use("read", path="link").ok
    assert not use("write", path="link", content="mine").ok
    assert use("write", path="a.py", content="mine").ok
    assert use("delete", path="link").ok
    assert {each.name for each in folder.iterdir()} == {".git", "a.py"}
    assert (tmp_path / "secret").read_text() == SECRET


def test_a_link_within_the_folder_is_edited_through(use, folder):
    (folder / "link").symlink_to("a.py")
    assert use("edit", path="link", old="two", new="2").ok
    assert (folder / "link").is_symlink()
    assert (folder / "a.py").read_text() == "one\n2\nthree\n"


@pytest.mark.parametrize(
    ("tool", "fields", "why"),
    [
        ("read", {"path": "fifo"}, "not an ordinary file"),
        ("write", {"path": "fifo", "content": ""}, "not an ordinary file"),
        ("write", {"path": ".", "content": ""}, "not an ordinary file"),
        ("write", {"path": "a.py/b", "content": ""}, "Not a directory"),
        ("write", {"path": "x" * 300, "content": ""}, "too long"),
        ("read", {"path": "image"}, "binary"),
        ("read", {"path": "huge"}, "6,000,000 bytes"),
        ("read", {"path": "missing"}, "no such file"),
        ("read", {"path": "a.py", "start_line": 9}, "only 3 lines"),
        ("delete", {"path": "missing"}, "no such file"),
        ("delete", {"path": "."}, "a folder"),
        ("edit", {"path": "a.py", "old": "four", "new": "4"}, "not in the file"),
        ("edit", {"path": "a.py", "old": "one\n  two", "new": ""}, "white space"),
        ("edit", {"path": "a.py", "old": "t", "new": "T"}, "lines 2 and 3"),
        ("edit", {"path": "a.py", "old": "", "new": "4"}, "empty"),
        ("edit", {"path": "a.py", "old": "one", "new": "one"}, "the same"),
        ("edit", {"path": "latin", "old": "caf", "new": "thé"}, "not UTF-8"),
        ("edit", {"path": "latin", "old": "caf\ufffd", "new": "tea"}, "not UTF-8"),
        ("write", {"path": "latin", "content": "caf\ufffd!"}, "not UTF-8"),
        ("search", {"pattern": "("}, "parenthes"),
        ("run", {"command": "echo oops; exit 3"}, "Exit code 3.\noops"),
        ("run", {"command": "x" * 200_000}, "30,000 characters"),
        ("run", {"command": "sleep 600", "seconds": 0.2}, "ended after 0.2 seconds"),
    ],
)
def test_an_action_that_fails_says_why_and_changes_nothing(use, folder, tool, fields, why):
    os.mkfifo(folder / "fifo")
    (folder / "image").write_bytes(b"\x89PNG\0")
    (folder / "latin").write_bytes(b"caf\xe9")
    with (folder / "huge").open("wb") as file:
        file.truncate(6_000_000)
    result = use(tool, **fields)
    assert not result.ok
    assert why in result.output
    assert (folder / "a.py").read_text() == "one\ntwo\nthree\n"
    assert (folder / "latin").read_bytes() == b"caf\xe9"


@pytest.mark.parametrize(
    ("head", "end", "encoding"),
    [
        ("", "\r\n", "utf-8"),
        ("\ufeff", "\r\n", "utf-8"),
        ("\ufeff", "\n", "utf-16-le"),
        ("# café ", "\n", "latin-1"),
    ],
)
def test_an_edit_keeps_line_ends_encoding_and_permissions(use, folder, head, end, encoding):
    file = folder / "a.py"
    file.write_bytes(f"{head}one{end}two{end}".encode(encoding))
    file.chmod(0o755)
    assert use("read", path="a.py").output.endswith("one\ntwo")
    assert use("edit", path="a.py", old="one\ntwo", new="one\n\t\\1\ntwo").ok
    assert file.read_bytes() == f"{head}one{end}\t\\1{end}two{end}".encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o755


def test_a_write_makes_folders_and_keeps_the_encoding_and_line_ends_of_a_file_it_replaces(
    use, folder
):
    assert use("write", path="new/b.py", content="  b\n").ok
    assert (folder / "new/b.py").read_bytes() == b"  b\n"
    (folder / "a.py").write_bytes(b"\xef\xbb\xbfone\r\n")
    assert use("write", path="a.py", content="1\n2\n").ok
    assert (folder / "a.py").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n"


@seeded
@given(*[st.lists(st.sampled_from([b"a", b"\r", b"\n", b"\xe9", "é".encode()])).map(b"".join)] * 2)
def test_an_edit_leaves_every_other_byte_alone(before, after):
    edited = TextFile.of(before + b"<old>" + after).edited("<old>", "<new>")
    assert edited == before + b"<new>" + after


def test_matches_that_overlap_are_more_than_one():
    with pytest.raises(ToolError, match="more than once"):
        TextFile("aaa").edited("aa", "b")


def test_a_search_names_lines_and_skips_what_git_ignores(use, folder):
    os.mkfifo(folder / "fifo")
    (folder / ".gitignore").write_text("built\n")
    (folder / "built").write_text("two")
    (folder / "歌.txt").write_text("-e $(touch made) 'x'")
    assert use("search", pattern=r"^t\w{2}$").output == "a.py:2:two"
    assert use("search", pattern=r"-e \$\(touch made\) '").output.startswith("歌.txt:1:")
    assert use("search", pattern="$(touch made)", path="a.py").output == "Nothing matches."
    assert not (folder / "made").exists()


def test_a_search_that_would_take_for_ever_fails(use, folder, monkeypatch):
    monkeypatch.setattr(tools, "_SEARCH_SECONDS", 0.5)
    (folder / "a.py").write_text(("a" * 40 + "!\n") * 10_000)
    assert not use("search", pattern="^(a|aa)+$").ok


def test_long_outputs_are_cut(use, folder):
    output = use("run", command="seq 100000 | tee numbers").output
    assert len(output) < MAX_CHARACTERS + 50
    assert output.startswith("Exit code 0.\n1\n")
    assert output.rstrip().endswith("\n100000")
    found = use("search", pattern=r"\d").output
    assert len(found) <= MAX_CHARACTERS
    assert found.endswith("Narrow the search.")
