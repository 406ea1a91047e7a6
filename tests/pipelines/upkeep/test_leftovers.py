import pytest

from backline import registry
from pipelines.song_analysis.tables import analysis_jobs
from pipelines.upkeep import leftovers
from resources.git import Repository
from resources.store import leases
from tests.contract.subjects import Task
from tests.support.driver import verses

OURS = f".{'0f' * 16}.part"


@pytest.fixture
def remove(home, monkeypatch):
    monkeypatch.setattr(leftovers, "_WRITE_SECONDS", 0)
    return lambda: leftovers.remove(home, registry.kinds())


def plant(home, *names):
    for path in (paths := [home.path / name for name in names]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(verses(1, "an input")))
    return paths


def test_only_what_nobody_uses_is_removed(home, backline, model, remove, later):
    ended, running = (
        backline.json("song", backline.write(verses(1, name), f"{name}.lrc"), "--detach").item["id"]
        for name in ("dawn", "dusk")
    )
    backline("cancel", ended)
    left = plant(
        home,
        f"results/{ended}/{OURS}",
        f"results/{ended}/cuts/.0123456789ab.01234567.part/draft",
        f"work/{ended}/sound.pcm",
        "work/stream-0123456789ab/sound.pcm",
    )
    kept = plant(
        home,
        f"work/{ended}/mine.txt",
        f"results/{ended}/notes.txt",
        f"results/{running}/{OURS}",
        f"work/{running}/sound.pcm",
        "work/notes/a.part",
        "inbox/streams/live.flv.part",
        f"inbox/songs/{OURS}",
        "library/download.mp4.part",
    )
    for_a_day = plant(home, f"library/a/{OURS}", "work/check-abc/file", ".copy-a/copy.db")
    assert backline.json("song", kept[0], "--detach").item["state"] == "queued"
    with home.store.write() as tx:
        leases.claim(tx, analysis_jobs, running, "a run", 600, mine=True)

    assert remove()[1] == []

    assert [path for path in (*left, *kept, *for_a_day) if path.exists()] == kept + for_a_day
    later(days=2)
    assert len(remove()[0]) == len(for_a_day)
    assert [path for path in (*kept, *for_a_day) if path.exists()] == kept


def test_a_tasks_worktrees_go_once_it_is_done(home, backline, model, remove):
    task_id = Task(backline, model, home).submit()
    repo, folder = Repository.open(backline.folder / "repo"), home.work / task_id / "left"
    repo.checkout(folder, repo.find("HEAD"))
    backline("cancel", task_id)
    assert remove() == ([], [])
    assert backline.json("retry", task_id).item["state"] == "done"
    repo.checkout(folder, repo.find("HEAD"))

    assert remove() == ([folder.parent], [])

    assert not list(repo.git_dir.glob("worktrees/*"))
