"""Backline installed away from its checkout, with its dependencies borrowed from here."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.driver import EXAMPLES
from tests.support.fakes.model_server import translated

ROOT = EXAMPLES.parent


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A repository of the files that git would commit, so that ignored ones cannot help."""
    copy = tmp_path / "source"
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@invalid", "commit", "-mAll", cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_analyses_a_song_beside_a_users_own_resources(
    source, tmp_path, model, way
):
    environment = tmp_path / "environment"
    venv.create(environment)
    uv = (sys.executable, "-m", "uv")
    if way == "wheel":
        run(*uv, "build", "--wheel", "--out-dir", tmp_path / "dist", source)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        package = f"git+{source.as_uri()}"
    run(*uv, "pip", "install", "--no-deps", "--python", environment / "bin" / "python", package)
    shutil.rmtree(source)
    # A path in a .pth file is not searched for more of them, so the checkout stays out of sight.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    folder = tmp_path / "work"
    for name in ("resources", "pipelines"):
        (folder / name).mkdir(parents=True)
        (folder / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    shutil.copy(EXAMPLES / "furusato.lrc", folder)

    printed = run(environment / "bin" / "backline", "song", "furusato.lrc", "--json", cwd=folder)

    song = json.loads(printed)
    assert song["state"] == "succeeded"
    assert song["lines"][0]["translation"] == translated("兎追いしかの山")
    assert "html" in song["files"]
