"""The shared code names no kind, and each way to submit an item offers the same fields."""

import re
from pathlib import Path

import pytest

from backline import registry
from backline.cli import build_cli
from backline.definitions import defs
from pipelines.core.request import Request
from pipelines.core.web import advice
from tests.support.console_server import serving
from tests.support.repositories import make_repository

ROOT = Path(__file__).parents[2]
SHARED = ("pipelines/core", "resources/runtime", "backline/cli", "backline/console")
# Rich and Celery have a "task" of their own.
OTHER_TASKS = {"running.py", "celery_launcher.py", "worker.py"}
REQUESTS = [
    each
    for module in registry.modules("request")
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, Request) and each is not Request
]


def words_of_kinds():
    """The kinds' names, machines and reasons, and their states that are not ordinary words."""
    for kind in registry.kinds():
        yield kind.name
        for machine in (kind.machine, *kind.step_machines):
            yield machine.name
            yield from (state for edge in machine.edges for state in edge if "_" in state)
    shared = " ".join(advice.load(ROOT / "backline/console"))
    for module in registry.modules("web"):
        own = advice.load(Path(module.__file__).parent)
        yield from (each for each in own if "_" in each and each not in shared)


@pytest.mark.parametrize("folder", SHARED)
def test_shared_code_names_no_kind(folder):
    names = re.compile(rf"(?<![a-z])({'|'.join(words_of_kinds())})(?:s|ments?)?(?![a-z])", re.I)
    # The console's catalogue also translates the messages of resources/.
    files = [p for p in (ROOT / folder).rglob("*") if p.suffix not in ("", ".pyc", ".po")]

    found = {
        f"{path.name}: {word}"
        for path in files
        for word in names.findall(path.read_text())
        if word.lower() != "task" or path.name not in OTHER_TASKS
    }

    assert files
    assert found == set()


@pytest.mark.parametrize("shape", REQUESTS, ids=lambda shape: shape.__name__)
def test_flags_config_and_form_have_the_fields_of_the_request(shape, home, backline, model):
    kind = shape.__name__.removesuffix("Request").lower()
    fields = {each.name for each in shape.inputs()}

    spellings = (each.opts[0] for each in build_cli().commands[kind].params)
    flags = {each.lstrip("-").replace("-", "_").replace("files", "path") for each in spellings}
    (job,) = (job for job in defs.jobs if job.name in (f"submit_{kind}", f"report_{kind}"))
    page = "/"
    if kind == "bug":  # Its form is on the page of a task.
        repo = make_repository(backline.folder / "repo", {"a.txt": "a"})
        task = backline.json("task", "A goal", "--repo", repo, "--detach").item
        page = f"/items/{task['id']}"
    with serving(home) as console:
        html = re.search(rf'action="[^"]*/{kind}s".*?</form>', console.get(page).text, re.S)[0]

    assert flags - {"detach", "json", "check", "open", "goal_file"} == fields
    assert set(job.config_mapping.config_schema.config_type.fields) == fields
    uploads = {"file", "lyrics", "recording", "glossary_file"}
    assert set(re.findall(r' name="(\w+)"', html)) - uploads == fields
