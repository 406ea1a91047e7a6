"""What a command can neither read, write nor reach."""

import os
import socket
import sys

import pytest

from resources.errors import WorkError
from resources.sandbox import why_unavailable

SECRET = "planted-secret"


def test_no_variable_is_inherited(repo, monkeypatch, confined):
    for name in ("OPENAI_API_KEY", "HARMLESS_NAME", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, SECRET)

    ran = repo.sandbox(confined=confined).run("env", repo.work, 60, env={"GIVEN": "yes"})

    assert "GIVEN=yes" in ran.output
    assert SECRET not in ran.output


def test_planted_secrets_cannot_be_read(repo, user, tmp_path, monkeypatch):
    repo.venv(".venv")
    repo.program(user / ".cargo/bin/cargo", "#!/bin/sh\necho cargo works\n")
    repo.program(user / ".local/bin/python3", "#!/bin/sh\n")
    folders = [user / ".cargo/bin", user / ".local/bin", user / "bin", user, os.environ["PATH"]]
    monkeypatch.setenv("PATH", ":".join(map(str, folders)))
    at_home = (".ssh/id", ".npmrc", ".cargo/credentials.toml", ".local/share/keys", "bin/deploy")
    planted = [
        *(user / name for name in at_home),
        *(repo.root / name for name in (".env", ".venv/pip.conf", ".git/FETCH_HEAD")),
        tmp_path / "home/backline.db",
    ]
    for path in planted:
        repo.write(path, SECRET)
    repo.git("remote", "add", "origin", f"http://me:{SECRET}@127.0.0.1/shop.git")
    named = " ".join(f"'{path}'" for path in planted)

    ran = repo.run(f"cargo; cat {named}; git remote -v; grep -rh planted {tmp_path} ~ /run")

    assert "cargo works" in ran.output
    assert SECRET not in ran.output


def test_backlines_home_is_hidden_even_inside_a_toolchain(repo, tmp_path, monkeypatch):
    tools = repo.venv(tmp_path / "tools")
    monkeypatch.setenv("VIRTUAL_ENV", str(tools))
    monkeypatch.setenv("BACKLINE_HOME", str(tools / "share/backline"))
    repo.write(tools / "share/backline/backline.db", SECRET)
    repo.write(tools / "share/manual", "shown")

    assert repo.run(f"find {tools}/share -type f -exec cat {{}} +").output == "shown"


def test_only_the_worktree_and_the_reports_take_writes(repo, user, tmp_path):
    repo.venv(".venv")
    before = set(tmp_path.rglob("*")), (repo.work / ".git").read_text()
    places = (
        f"made $BACKLINE_REPORTS/r.xml ~/a {user}/a {tmp_path}/a ../a .venv/a .git"
        ' "$(git rev-parse --git-common-dir)"/{objects/a,refs/heads/a}'
    )

    repo.sandbox().run(
        f'for place in {places}; do echo x > "$place"; done; rm -f .git',
        repo.work,
        60,
        reports=tmp_path / "reports",
    )

    made = {repo.work / "made", tmp_path / "reports", tmp_path / "reports/r.xml"}
    assert (set(tmp_path.rglob("*")) - made, (repo.work / ".git").read_text()) == before
    assert all(path.exists() for path in made)


def test_tmp_and_home_last_for_one_command(repo):
    assert repo.run("touch /tmp/note ~/note").exit_code == 0
    assert repo.run("test -e /tmp/note || test -e ~/note").exit_code == 1


def test_a_command_has_no_capabilities_and_a_read_only_system(repo):
    ran = repo.run("grep CapEff /proc/self/status; grep -E ' /(proc|usr)? ' /proc/self/mounts")

    capabilities, *mounts = (line.split() for line in ran.output.splitlines())
    assert int(capabilities[1], 16) == 0
    assert {mount[1]: mount[3][:2] for mount in mounts} == {"/": "ro", "/proc": "ro", "/usr": "ro"}


@pytest.mark.parametrize("kind", ["loopback", "file", "abstract"])
def test_a_socket_outside_is_reached_only_without_the_sandbox(repo, tmp_path, kind, confined):
    family = socket.AF_INET if kind == "loopback" else socket.AF_UNIX
    address = {"loopback": ("127.0.0.1", 0), "file": str(tmp_path / "s"), "abstract": ""}[kind]
    with socket.socket(family) as server:
        server.bind(address)
        server.listen()
        code = f"import socket; socket.socket({int(family)}).connect({server.getsockname()!r})"
        (repo.work / "call.py").write_text(code)
        ran = repo.sandbox(sys.executable, confined=confined).run(
            f"{sys.executable} call.py", repo.work, 60
        )

    assert (ran.exit_code, "[Errno" in ran.output) == (int(confined), confined)


def test_its_own_loopback_works(repo):
    code = (
        "from socket import *; server = create_server(('localhost', 0));"
        "create_connection(server.getsockname())"
    )

    assert repo.run(f'python3 -c "{code}"').exit_code == 0


def test_git_reads_the_worktree(repo):
    repo.venv(".venv")
    repo.git("gc", "-q")
    (repo.work / "web/index.js").write_text("changed\n")

    ran = repo.run("git status --short && git log --format=%s && git diff | tail -1")

    assert ran.output == " M web/index.js\nOpen the shop\n+changed\n"


@pytest.mark.parametrize("link", [".venv", "web"])
def test_a_link_at_a_mount_point_is_refused(repo, user, link, confined):
    repo.venv(".venv")
    repo.write("web/node_modules/left/index.js", "")
    (repo.work / "web").rename(repo.work / "old")
    (repo.work / link).symlink_to(user)

    with pytest.raises(WorkError, match=f"{link} is a link") as error:
        repo.run("true", confined=confined)

    assert (error.value.reason, list(user.iterdir())) == ("sandbox_failed", [])


def test_a_link_made_while_running_does_not_misdirect_the_clean_up(repo, user):
    repo.write("web/node_modules/left/index.js", "")
    (user / "node_modules").mkdir()

    assert repo.run(f"mv web old && ln -s {user} web").exit_code == 0
    assert (user / "node_modules").is_dir()


def test_reports_hold_only_plain_files(repo, user):
    secret, reports = repo.write(user / "key", SECRET), repo.root / "home/reports"
    command = f'cd "$BACKLINE_REPORTS"; ln -s {secret} a.xml; mkfifo b.xml; echo > c.xml'

    repo.sandbox().run(command, repo.work, 60, reports=reports)

    assert [path.name for path in reports.iterdir()] == ["c.xml"]
    assert repo.git("status", "--short", cwd=repo.work) == ""


def test_a_sandbox_that_fails_is_not_taken_for_the_command(repo, user, monkeypatch):
    assert why_unavailable() is None
    assert repo.run("echo 'bwrap: not really'; exit 1").exit_code == 1
    repo.program(user / "bin/bwrap", "#!/bin/sh\necho 'bwrap: uid map: denied' >&2; exit 1\n")
    monkeypatch.setenv("PATH", f"{user}/bin:{os.environ['PATH']}")

    with pytest.raises(WorkError, match="uid map") as error:
        repo.run("true")

    assert error.value.reason == "sandbox_failed"
    assert "uid map" in why_unavailable()
    assert "AppArmor" in why_unavailable()


def test_another_system_is_told_that_it_needs_linux(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")

    assert "needs Linux" in why_unavailable()


def test_a_missing_worktree_is_a_failure_of_the_sandbox(repo, tmp_path, confined):
    with pytest.raises(WorkError, match="gone"):
        repo.sandbox(confined=confined).run("true", tmp_path / "gone", 60)


def test_a_plain_folder_is_accepted_but_never_the_users_checkout(repo, user):
    assert repo.sandbox().run("ls -A", user, 60).output == ""
    with pytest.raises(WorkError, match="not a worktree"):
        repo.sandbox().run("true", repo.root, 60)
