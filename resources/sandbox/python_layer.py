"""Create a virtual environment that sees the project's packages and receives pip's installs.

The project's own Python runs this file, so it uses only the standard library and old syntax.
"""

import site
import sys
import sysconfig
import venv
from pathlib import Path


def make(layer: Path) -> None:
    venv.create(layer, symlinks=True)
    below = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        below.insert(0, site.getusersitepackages())
    lines = [f"import site; site.addsitedir({folder!r})" for folder in below]
    # Pip runs straight from its wheel, which saves the seconds that installing it takes.
    for wheels in (Path(sysconfig.get_path("stdlib"), "ensurepip"), "/usr/share/python-wheels"):
        lines += map(str, Path(wheels).rglob("pip-*.whl"))
    for packages in layer.glob("lib/*/site-packages"):
        (packages / "project.pth").write_text("\n".join(lines) + "\n")
    for name in ("pip", "pip3"):
        (layer / "bin" / name).write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
        (layer / "bin" / name).chmod(0o755)


if __name__ == "__main__":
    make(Path(sys.argv[1]))
