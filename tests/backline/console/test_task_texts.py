"""Cutting a task's diffs and documents into pieces."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.agent_org.roles.plan import fenced
from pipelines.agent_org.web.documents import MOST_FILES, MOST_LINES, blocks_of, diff_of
from resources.git import Repository
from tests.support.repositories import commit, git, make_repository

QUICK = settings(derandomize=True, max_examples=60, deadline=None, database=None)
PIECES = ["diff --git ", '"a/x\\', "\n", "@@", "+", "-", "- ", "`", "```", "\r", "歌", "rename to "]
TEXTS = st.lists(st.sampled_from(PIECES)).map("".join)


def test_a_real_diff_is_split_by_file_whatever_the_files_hold_or_are_called(tmp_path):
    repo = make_repository(tmp_path / "repo", {"a b/c": "-- x\n", "old": "same\n"})
    git(repo, "mv", "old", "新 name")
    forged = "diff --git a/x b/x\n@@ -1 +1 @@\n++ b/x\n"
    commit(repo, {"a b/c": forged, '歌"词.txt': "la\n", "logo": "\0"}, "Change")
    files = diff_of(Repository.open(repo).diff("HEAD~", "HEAD")).files
    assert {file.name: (file.added, file.removed, file.remark) for file in files} == {
        "a b/c": (3, 1, ""),
        "logo": (0, 0, "new file, binary"),
        "新 name": (0, 0, "rename from old"),
        '歌"词.txt': (1, 0, "new file"),
    }


def test_a_huge_diff_is_bounded_and_says_how_much_is_left_out():
    diff = diff_of(("diff --git a/f b/f\n@@ -0,0 +1 @@\n" + f"+{'x' * 999}\n" * 99) * 60)
    assert (len(diff.files), diff.files_left_out) == (MOST_FILES, 60 - MOST_FILES)
    assert sum(len(file.lines) for file in diff.files) == MOST_LINES
    assert {len(file.lines) + file.lines_left_out for file in diff.files} == {100}
    assert diff.files[0].lines[1][1].endswith("x…")


@QUICK
@given(TEXTS)
def test_any_text_can_be_read_as_a_diff_and_stays_whole_inside_a_fence(text):
    assert len(diff_of(text).files) == f"\n{text}".count("\ndiff --git ")
    blocks = blocks_of(f"# Title\n\n- One\n{fenced(text)}\nAfter\n")
    assert blocks == [("entry", "One"), ("code", f"{text.rstrip()}\n"), ("line", "After")]
