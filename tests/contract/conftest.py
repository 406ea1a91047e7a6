import pytest

from backline import definitions, registry
from tests.contract.subjects import SUBJECTS

EXAMPLE = "tests.example_kind"


@pytest.fixture
def example_kind(monkeypatch, tmp_path):
    """Add the example to the registry, in this process and in those that a test starts."""
    monkeypatch.setattr(registry, "PACKAGES", [*registry.PACKAGES, EXAMPLE])
    monkeypatch.setattr(definitions, "defs", definitions.build_definitions())
    (hook := tmp_path / "hook").mkdir()
    (hook / "sitecustomize.py").write_text(
        f"from backline import registry\nregistry.PACKAGES.append({EXAMPLE!r})\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(hook))


@pytest.fixture(params=SUBJECTS)
def subject(request, example_kind, backline, model, home):
    return SUBJECTS[request.param](backline, model, home)
