"""Compare `backline task --check` with each project's own checkout, on published source packages.

    python -m benchmarks.real_projects FOLDER [NAME...]

It downloads and installs each project into FOLDER once. PATH needs pip, uv, poetry, npm, cargo, go
and Debian's apt-get.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_IGNORED = ".venv\nnode_modules\ntarget\n__pycache__\n*.egg-info\n*.so\nbuild\ncoverage\n"
_VENV = "python3 -m venv .venv && .venv/bin/pip install -q -e . 'pytest<9'"
_PYTEST = r"(\d+) passed"
_NODE = r"Tests:? .*?(\d+) passed"


@dataclass(frozen=True)
class Project:
    """`test` runs in the checkout, and `passed` finds its counts. `flags` go to `--check`."""

    fetch: str
    install: str
    test: str
    passed: str = _PYTEST
    flags: tuple[str, ...] = ()
    ignored: str = ""


def sdist(name: str, version: str) -> str:
    download = f"pip download -q --no-deps --no-binary {name} -d .. {name}=={version}"
    return f"{download} && tar xf ../{name}-{version}.tar.gz --strip-components 1"


def npm(package: str) -> str:
    return f"tar xf ../$(npm pack -s --pack-destination .. {package}) --strip-components 1"


def debian(package: str, folder: str) -> str:
    unpack = f"apt-get download {package} && dpkg -x {package}_*.deb {package}"
    return f"(cd .. && {unpack}) && cp -r ../{package}/usr/share/{folder}/. ."


PROJECTS = {
    "itsdangerous": Project(
        sdist("itsdangerous", "2.2.0"), f"{_VENV} freezegun", ".venv/bin/pytest"
    ),
    "pluggy": Project(
        sdist("pluggy", "1.6.0"),
        f"git tag 1.6.0 && {_VENV}",
        ".venv/bin/pytest",
        flags=("--include", "src/pluggy/_version.py"),
        ignored="_version.py",
    ),
    "click": Project(sdist("click", "8.2.1"), "uv sync -q", "uv run pytest"),
    "tomlkit": Project(
        sdist("tomlkit", "0.13.3"),
        "poetry install -q --only-root && poetry run pip install -q 'pytest<9' pyyaml",
        "poetry run pytest",
    ),
    "jsx-ast-utils": Project(
        npm("jsx-ast-utils@3.3.5"),
        "npm install -s --ignore-scripts --legacy-peer-deps",
        "npm run tests-only",
        _NODE,
    ),
    "date-utils": Project(
        npm("@wojtekmaj/date-utils@1.5.1"),
        "npm install -s --ignore-scripts --legacy-peer-deps",
        "npm run unit -- --run",
        _NODE,
        ("--test", "npm run unit"),
    ),
    "exponential-backoff": Project(
        npm("exponential-backoff@3.1.2"),
        # The package leaves out its tsconfig.json.
        """echo '{"compilerOptions": {"target": "es2017", "types": ["jest"]}}' > tsconfig.json"""
        " && npm install -s --ignore-scripts --legacy-peer-deps",
        "npm test",
        _NODE,
    ),
    "semver": Project(
        debian("librust-semver-dev", "cargo/registry/semver-1.0.14"),
        # Its one optional dependency would need the crate registry.
        r"sed -i '/^\[dependencies.serde\]/,/^$/d' Cargo.toml",
        "cargo test --no-fail-fast",
    ),
    "uuid": Project(
        debian("golang-github-google-uuid-dev", "gocode/src/github.com/google/uuid"),
        "true",
        "go test -v ./...",
        r"--- PASS()",
    ),
}


def shell(command: str, folder: Path, *, check: bool = True) -> str:
    ran = subprocess.run(
        f"exec 2>&1; {command}",
        shell=True,
        cwd=folder,
        env={**os.environ, "NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    )
    if check and ran.returncode:
        sys.exit(f"{command} failed in {folder}:\n{ran.stdout}")
    return ran.stdout


def prepare(project: Project, folder: Path) -> None:
    if (folder / ".git/prepared").exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shell(f"{project.fetch} && git init -q", folder)
    (folder / ".git/info/exclude").write_text(_IGNORED + project.ignored)
    commit = "git add -A && git -c user.name=a -c user.email=a@localhost commit --allow-empty -qm a"
    shell(f"{commit} && {project.install} && {commit} && touch .git/prepared", folder)


def main(top: Path, names: list[str]) -> None:
    for name in names or PROJECTS:
        project, folder = PROJECTS[name], top / name
        prepare(project, folder)
        output = shell(project.test, folder, check=False)
        (top / f"{name}.log").write_text(output)
        own = sum(int(count or 1) for count in re.findall(project.passed, output))
        backline = Path(sys.executable).with_name("backline")
        ran = subprocess.run(
            [backline, "task", "--check", "--json", "--repo", folder, *project.flags],
            env={**os.environ, "BACKLINE_HOME": str(top / "home")},
            stdout=subprocess.PIPE,
        )
        found = json.loads(ran.stdout or "{}")
        print(f"{name}: the checkout passes {own}; exit {ran.returncode}, {found}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
