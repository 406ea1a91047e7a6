"""The set-up command, and what later commands see of it."""

import socket
import subprocess

import pytest
import uv


def prepare(repo, command, confined=True):
    folder = repo.worktree("prepared")
    ran = repo.sandbox(confined=confined).set_up(command, folder, 200)
    assert ran.exit_code == 0, ran.output
    return repo.sandbox(confined=confined, prepared=folder)


@pytest.mark.parametrize("where", [".venv", "../active"])
def test_pip_adds_to_the_users_environment_without_writing_to_it(
    repo, monkeypatch, where, confined
):
    own = repo.venv((repo.root / where).resolve())
    monkeypatch.setenv("VIRTUAL_ENV", str(own))
    (next(own.glob("lib/*/site-packages")) / "extra.py").write_text("def main(): print('old')")
    before = set(own.rglob("*"))
    sandbox = prepare(repo, f"pip install --no-index {repo.wheel('2')}", confined)
    both = "-c 'import shop, extra; extra.main()'"

    ran = sandbox.run(f"extra; python {both}; '{own}/bin/python' {both}", repo.work, 60)

    assert ran.output == "extra 2\n" * 3
    assert set(own.rglob("*")) == before


def test_an_environment_that_it_makes_comes_before_the_users(repo, confined):
    own = repo.venv(".venv")
    made = "python -m venv --without-pip .venv && echo echo new > .venv/bin/where"

    sandbox = prepare(repo, f"{made} && chmod +x .venv/bin/where", confined)

    ran = sandbox.run("where; .venv/bin/where; python -c 'print(1)'", repo.work, 60)
    assert ran.output == "new\nnew\n1\n"
    assert "shop" in (own / "bin/where").read_text()


def test_what_it_made_is_never_changed_or_committed(repo):
    made = "src/shop/version.py built/a ~/.cache/tool/a"
    sandbox = prepare(repo, f"mkdir -p built ~/.cache/tool; echo made | tee {made}")
    seen = []

    def look_meanwhile():
        seen.append(repo.git("status", "--short", cwd=repo.work))
        return False

    watched = repo.sandbox(prepared=repo.work.with_name("prepared"), stopping=look_meanwhile)
    assert watched.run(f"echo x | tee {made}", repo.work, 60).exit_code == 0
    assert sandbox.run(f"cat {made}; touch ~/.cache/b", repo.work, 60).output == "made\n" * 3
    assert set(seen) == {""}
    assert not (repo.work / "src/shop/version.py").exists()


def test_a_file_of_the_work_comes_before_the_set_ups(repo, confined):
    sandbox = prepare(repo, "echo old > lock.json", confined)
    (repo.work / "lock.json").write_text("new")

    assert sandbox.run("cat lock.json", repo.work, 60).output == "new"
    assert (repo.work / "lock.json").read_text() == "new"


def test_its_links_to_the_outside_are_not_followed(repo, user):
    repo.write(user / "key", "planted-secret")
    sandbox = prepare(repo, f"ln -s {user}/key a; ln -s {user} ~/.cache; ln -s {user}/key ~/b")

    assert sandbox.run("cat a ~/b ~/.cache/key", repo.work, 60).output.count("No such file") == 3


def test_it_has_the_network_and_the_download_settings_without_credentials(repo, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://127.0.0.1:1/simple")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://me:planted@127.0.0.1:1/simple")
    monkeypatch.setenv("GOPROXY", "http://127.0.0.1:1/planted0123456789abcdef/go")
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = f"env > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        prepare(repo, command)
        with server.accept()[0] as caller, caller.makefile() as sent:
            variables = sent.read()

    assert "PIP_INDEX_URL=http://127.0.0.1:1/simple" in variables
    assert "planted" not in variables


@pytest.mark.parametrize("synced_by", ["the user", "the set-up"])
def test_uv_runs_what_was_synced_without_building_again(repo, user, monkeypatch, synced_by):
    (user / "bin").mkdir()
    (user / "bin/uv").symlink_to(uv.find_uv_bin())
    monkeypatch.setenv("PATH", str(user / "bin"), prepend=":")
    # The wheel is gone after the sync, as an index is out of reach.
    wheel = repo.wheel("1.0")
    project = "[project]\nname = 'shop'\nversion = '1'\ndependencies = ['extra']\n"
    repo.write("pyproject.toml", project)
    repo.git("add", "pyproject.toml")
    repo.git("commit", "-qm", "Use uv")
    work, sync = repo.worktree("uv"), "uv sync --offline --no-index --find-links ."
    (work / wheel).unlink()
    if synced_by == "the user":
        subprocess.run(sync.split(), cwd=repo.root, check=True)
        sandbox = repo.sandbox()
    else:
        sandbox = repo.sandbox(prepared=(folder := repo.worktree("set-up")))
        assert sandbox.set_up(sync, folder, 120).exit_code == 0

    ran = sandbox.run("uv run extra", work, 120)

    assert (ran.exit_code, ran.output) == (0, "extra 1.0\n")
