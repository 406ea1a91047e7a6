"""Two workers that write the same file, of which one was frozen."""

import pytest

from resources.errors import WorkError
from resources.media.containers import atomic_output


def test_a_worker_that_wakes_neither_finishes_nor_removes_its_successors_draft(tmp_path):
    out = tmp_path / "clip.mp4"
    frozen = atomic_output(out)
    frozen.__enter__().write_text("old")

    with atomic_output(out) as draft:
        draft.write_text("half")
        with pytest.raises(WorkError):
            frozen.__exit__(None, None, None)
        assert not out.exists()
        draft.write_text("whole")

    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "whole")
