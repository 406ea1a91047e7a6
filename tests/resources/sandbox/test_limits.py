"""What a command may write and use, and what its output may show."""

import random
import string
from pathlib import Path

import pytest

from resources.sandbox import PrivateInputs, process


@pytest.mark.parametrize(
    ("setting", "command"),
    [
        ("MEMORY_MB", "python3 -c 'import time; a = b\"x\" * 2**27; time.sleep(60)'"),
        ("PROCESSES", "for n in $(seq 60); do sleep 60 & done; wait"),
        ("DISK_MB", "for n in 1 2 3; do head -c 20M /dev/zero > $n; done"),
        ("DISK_MB", "head -c 60M /dev/zero > ~/a; sleep 60"),
    ],
)
def test_a_command_over_a_limit_is_stopped(repo, monkeypatch, confined, setting, command):
    monkeypatch.setenv(f"BACKLINE_SANDBOX_{setting}", "50")

    ran = repo.run(command, confined=confined)

    assert ran.exit_code == 137 and f"BACKLINE_SANDBOX_{setting}" in ran.output


@pytest.mark.parametrize("has_overlays", [True, False])
def test_tools_write_their_caches_and_the_users_copy_is_unchanged(repo, monkeypatch, has_overlays):
    if not has_overlays:
        monkeypatch.setattr(process, "can_overlay", lambda source: False)
    repo.write("node_modules/tool/index.js", "tool\n")
    repo.write("node_modules/.cache/old", "")
    (repo.root / "node_modules/linked").symlink_to("../web")
    before = set(repo.root.rglob("*"))
    caches = "mkdir -p .vite-temp .cache && touch .vite-temp/a .cache/b"

    ran = repo.run(f"cd node_modules && {caches} && cat tool/index.js linked/index.js")
    repo.run("echo changed > node_modules/tool/index.js")

    assert (ran.exit_code, ran.output) == (0, "tool\n")
    assert repo.run("cat node_modules/tool/index.js; ls node_modules/.cache/b").exit_code
    assert (repo.root / "node_modules/tool/index.js").read_text() == "tool\n"
    assert set(repo.root.rglob("*")) == before


def test_an_included_file_may_be_in_a_folder_that_git_lacks(repo, confined):
    inputs = PrivateInputs({Path("config/local.ini"): repo.write("config/local.ini", "mine")})

    assert repo.run("cat config/local.ini", inputs=inputs, confined=confined).output == "mine"
    assert repo.git("status", "--short", cwd=repo.work) == ""


def test_a_value_is_masked_however_python_shows_it():
    chance = random.Random(7)
    for _ in range(200):
        value = "".join(
            chance.choices(string.ascii_letters + "+/\\.*$([", k=chance.randint(20, 60))
        )
        shown = f"{value} {value!r} '{value[:12]}...{value[-9:]}'"

        masked = PrivateInputs(variables={"KEY": value}).mask(shown)

        assert masked == "[masked KEY] '[masked KEY]' '[masked KEY]'"


def test_short_values_and_committed_names_stay_readable():
    variables = {"MODE": "test", "APP": "shopfront", "DB_PASS": "abcd"}
    inputs = PrivateInputs(variables=variables, committed_paths="shopfront/a.py")

    masked = inputs.mask("test result: shopfront/a.py MODE=test abcd")

    assert masked == "test result: shopfront/a.py MODE=[masked MODE] [masked DB_PASS]"


@pytest.mark.parametrize("word", ["test", "pass", "passed", "shopfront"])
def test_a_password_that_is_an_ordinary_word_leaves_the_results_readable(word):
    inputs = PrivateInputs(variables={"PASS": word}, committed_paths="shopfront/a.py")
    result = "shopfront/a.py: test result: ok. 2 passed"

    assert inputs.mask(f"{result} PASS={word}") == f"{result} PASS=[masked PASS]"
