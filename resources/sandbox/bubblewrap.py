"""Build the bubblewrap command line, and check that bubblewrap works on this machine."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from resources.errors import WorkError
from resources.sandbox.process import failure, supervise

SYSTEM = tuple(
    Path("/", name) for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store")
)
# Listed one by one, because root could read every secret in /etc.
_ETC = (
    *("alternatives", "ld.so.*", "passwd", "group", "nsswitch.conf", "hosts", "localtime"),
    *("timezone", "os-release", "debian_version", "mime.types", "protocols", "services", "fonts"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "python3*", "java*"),
)
_ETC_FOR_NETWORK = ("resolv.conf", "host.conf", "gai.conf")
_SETTINGS_IN_SYSTEM = tuple(
    Path(prefix, name) for prefix in ("/usr", "/usr/local") for name in ("etc/npmrc", "pip.conf")
)
_ISOLATION_FLAGS = (
    "--unshare-all",
    "--cap-drop",
    "ALL",
    "--die-with-parent",
    "--new-session",
    "--as-pid-1",
)


@dataclass(frozen=True)
class Mount:
    """A bubblewrap mount option. `at` is the path inside the sandbox."""

    how: Literal["ro-bind", "ro-bind-try", "bind", "symlink", "tmpfs"]
    at: Path
    source: Path | None = None


def hidden(file: Path) -> Mount:
    return Mount("ro-bind", file, Path("/dev/null"))


def command_line(mounts: Iterable[Mount], start_in: Path, *, network: bool = False) -> list[str]:
    """Return the bwrap arguments that precede the command. A later mount hides an earlier one."""
    if not (program := shutil.which("bwrap")):
        raise failure("bubblewrap is not installed. Run `backline doctor`.")
    line = [program, *_ISOLATION_FLAGS, *(["--share-net"] if network else [])]
    line += ["--proc", "/proc", "--dev", "/dev"]
    ordered = sorted([*_system(network), *mounts], key=lambda mount: len(mount.at.parts))
    bound = {mount.at for mount in ordered if mount.how not in ("symlink", "tmpfs")}
    for mount in ordered:
        if mount.how == "symlink" and bound.intersection([mount.at, *mount.at.parents]):
            continue  # The folder mounted there already has the link.
        line += [f"--{mount.how}", *([str(mount.source)] if mount.source else []), str(mount.at)]
    # Root needs no capability to write the kernel's settings in /proc.
    return [*line, "--remount-ro", "/proc", "--remount-ro", "/", "--chdir", str(start_in), "--"]


def why_unavailable() -> str | None:
    """Try to start a sandbox. Return None if it works, or else the cause and the fix."""
    if sys.platform != "linux":
        return "The sandbox is bubblewrap, which needs Linux. Run Backline in a Linux machine."
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. Install it: apt install bubblewrap"
    try:
        result = supervise(command_line([], Path("/")), "true", Path("/"), {}, 30, lambda: False)
    except (WorkError, OSError) as error:
        cause = str(error)
    else:
        if result.exit_code == 0:
            return None
        cause = f"A shell does not work in the sandbox: {result.output.strip() or 'it hangs'}"
    return (
        f"{cause.rstrip('.')}. Allow bubblewrap to make user namespaces: on Ubuntu, give bwrap an "
        "AppArmor profile with `userns`; elsewhere, set the sysctl user.max_user_namespaces "
        "above 0; in a container, allow them in its seccomp profile."
    )


def _system(network: bool) -> Iterator[Mount]:
    yield Mount("tmpfs", Path("/tmp"))
    yield Mount("tmpfs", Path("/var/tmp"))
    for path in SYSTEM:
        if path.is_symlink():
            yield Mount("symlink", path, path.readlink())
        else:
            yield Mount("ro-bind-try", path, path)
    for path in _SETTINGS_IN_SYSTEM:
        if path.is_file() and not path.is_symlink():
            yield hidden(path)
    for pattern in _ETC + (_ETC_FOR_NETWORK if network else ()):
        for path in Path("/etc").glob(pattern):
            yield Mount("ro-bind-try", path, path)
