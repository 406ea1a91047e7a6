"""Write the home that a release leaves behind, for every later release to open, and the
`--json` fields that it adds.

python -m tests.releases.make_home VERSION
"""

import os
import re
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from packaging.version import Version

from resources.store.tables import FULL_TEXT_INDEX
from resources.system.processes import ProcessId
from tests.releases.interface import json_fields
from tests.support.driver import Backline, verses
from tests.support.fakes import scripted_agents, whisper_server
from tests.support.fakes.model_server import KEY, ModelServer, error
from tests.support.recordings import make_recording
from tests.support.supervised_site import Site

HERE = Path(__file__).parent
# Stands for the folder that the archive is unpacked in.
ROOT = "/FIXTURE"
_KEPT = ("home/results", "repo", "stream.flv")
CORRECTION = "The hill where I chased hares"
CHECK = "grep mended notes.txt"
PLAN = scripted_agents.plans(
    benchmark=[{"id": "C1", "requirements": ["R1"], "command": CHECK}], test_files=[]
)
MEND = scripted_agents.coder_reply(scripted_agents.write("notes.txt", "mended"), tests=CHECK)


def answer_everything(server):
    agents = scripted_agents.ScriptedAgents(server)
    agents.script("Plan", PLAN)
    agents.script("Handover", MEND)
    as_agents = server.script
    roles = ("Plan", "Handover", "Review", "Judgement")
    server.script = lambda request: (
        as_agents(request) if scripted_agents.schema_name(request) in roles else None
    )
    return agents


def fill(folder, backline, server):
    agents, site = answer_everything(server), Site(backline, folder)
    well = server.script
    backline("song", backline.write(["兎追いしかの山", "小鮒釣りしかの川"], "finished.lrc"))
    backline("correct", "finished", 1, "--translation", CORRECTION)
    deleted = backline.json("song", backline.write(verses(1, "the bin"), "deleted.lrc")).item
    backline("delete", deleted["id"], "--yes")
    server.script = lambda request: error(400) if "0002" in (request.line or "") else well(request)
    backline("dismiss", backline.json("song", backline.write(verses(3), "partial.lrc")).item["id"])
    backline("song", backline.write(verses(2, "the queue"), "queued.lrc"), "--detach")

    stream = backline.json("stream", make_recording(folder / "stream.flv", 8), "--review").item
    Path(stream["files"]["songs_txt"]).write_text("0:01 - 0:04 晴天\n")
    backline("resume", stream["id"], "--detach")

    site.supervise()
    site.deploy("v2")
    site.deploy("v3 stillborn")
    site.flag("v4-pauses-install")
    site.begin("v4", "candidate_starting")
    site.supervisor.terminate()
    site.supervisor.finish()

    done = backline.json("task", "A finished goal", "--repo", site.repo).item
    backline("bug", "It could be better", "--task", done["id"], "--detach")
    agents.script("Handover", scripted_agents.step({"tool": "read", "path": "release"}), error(401))
    backline("task", "A goal that is blocked in mid-conversation", "--repo", site.repo)
    backline("budget", "--tokens", 1_000_000)
    backline("list", "--search", "goal")  # It fills the index.


def statements_of(database):
    """Python's dump cannot restore a virtual table, so the full-text index is made again."""
    is_of_index = re.compile(rf"[A-Z ]+\W?{FULL_TEXT_INDEX}|INSERT INTO sqlite_master").match
    yield from (each for each in database.iterdump() if not is_of_index(each))
    named = database.execute("SELECT sql FROM sqlite_master WHERE name = ?", [FULL_TEXT_INDEX])
    yield f"{named.fetchone()[0]};"
    yield f"INSERT INTO {FULL_TEXT_INDEX} ({FULL_TEXT_INDEX}) VALUES ('rebuild');"


def pack(folder, target):
    """The database goes in as SQL, so that its paths can be made to fit."""
    with closing(sqlite3.connect(folder / "home" / "backline.db")) as database:
        sql = "\n".join(statements_of(database))
    sql = sql.replace(str(folder), ROOT).replace(ProcessId.mine().host, "elsewhere")
    (folder / "home.sql").write_text(sql)
    for litter in ("worktrees", "hooks", "logs"):
        shutil.rmtree(folder / "repo" / ".git" / litter, ignore_errors=True)

    def anonymous(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(target, "w:xz") as archive:
        for name in ("home.sql", *_KEPT):
            archive.add(folder / name, name, filter=anonymous)


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    with closing(sqlite3.connect(folder / "home" / "backline.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.executescript((folder / "home.sql").read_text().replace(ROOT, str(folder)))


def released_fields(version):
    """The fields of the first release, and those that the later ones added up to `version`."""
    later = {Version(path.stem.removeprefix("fields-")): path for path in HERE.glob("fields-*.txt")}
    files = [HERE / "fields.txt", *(later[each] for each in later if each <= Version(version))]
    return {name for path in files for name in path.read_text().splitlines()}


def main(version):
    with (
        tempfile.TemporaryDirectory() as scratch,
        ModelServer() as server,
        whisper_server.WhisperServer() as whisper,
    ):
        folder = Path(scratch)
        os.environ.pop("VIRTUAL_ENV", None)
        os.environ |= {
            "PATH": "/usr/bin:/bin",
            "BACKLINE_HOME": str(folder / "home"),
            "BACKLINE_TO": "en",
            "BACKLINE_MODEL": "test-model",
            "BACKLINE_WHISPER_URL": whisper.url,
            "BACKLINE_WHISPER_KEY": whisper_server.KEY,
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": KEY,
        }
        with closing(Backline(folder)) as backline:
            fill(folder, backline, server)
            fields = json_fields(backline.json("list").items)
        (added := HERE / f"fields-{version}.txt").unlink(missing_ok=True)
        added.write_text("\n".join([*sorted(fields - released_fields(version)), ""]))
        pack(folder, HERE / f"home-{version}.tar.xz")


if __name__ == "__main__":
    main(sys.argv[1])
