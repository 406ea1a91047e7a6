"""Public test data that is kept outside the repository, in a `shared` folder beside it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def shared_data(name):
    folder = ROOT.parent / "shared" / name
    if not folder.exists():
        pytest.skip(f"the public test data '{name}' is not beside the repository")
    return folder
