"""One trial: a new home under `up`, kept full of work while the faults fall, and then judged."""

import os
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import sqlalchemy as sa

from backline import registry
from pipelines.deploys.records import Deployment
from resources import clock
from resources.home import open_home
from resources.runtime.dead_runs import failure_message
from resources.store.database import StoreError
from resources.store.tables import events, leases
from tests.campaign import machine
from tests.campaign.many import checks, hook
from tests.campaign.many.faults import Faults
from tests.campaign.many.items import Deploy, Materials
from tests.campaign.many.people import People, has_backfills
from tests.campaign.many.remotes import Remotes
from tests.campaign.many.report import Report
from tests.campaign.many.services import Services
from tests.support.fakes.shifted_clock import ShiftedClock

_ROOT = Path(__file__).resolve().parents[3]
_SETTINGS = {
    "BACKLINE_TO": "en",
    "BACKLINE_RETRY_SECONDS": "0.05",
    "BACKLINE_MAX_ATTEMPTS": "12",
    "BACKLINE_LEASE_SECONDS": "12",
    "BACKLINE_START_SECONDS": "30",
    "BACKLINE_CONCURRENCY": "6",
    "BACKLINE_ALIGN_MODEL": "openai/whisper-tiny",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # Or each of hundreds of starts would compile all of Backline.
    "no_proxy": "127.0.0.1,localhost",
}
_LOOK_SECONDS = 0.7
_Status = dg.DagsterRunStatus
_OPEN = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


def run_trial(folder, seed, database, faults):
    folder.mkdir()
    report = Report(seed, database, folder / "campaign.log")
    theirs = ("BACKLINE_", "OPENAI_", "DAGSTER_")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    with patch.dict(os.environ, variables | _SETTINGS, clear=True), ExitStack() as ending:
        try:
            Trial(folder, report, faults, ending).run()
        except Exception:
            report.breach(f"it cannot be judged: {traceback.format_exc()}")
    machine.kill(machine.descendants())
    report.seconds = time.monotonic() - report.began
    return report


class Trial:
    def __init__(self, folder, report, most_faults, ending):
        self._report, self._progress = report, checks.Progress()
        self._later = ShiftedClock(folder / "clock")
        address = f"\0backline-campaign-{os.getpid()}"
        with (folder / "clock" / "sitecustomize.py").open("a") as start_up:
            start_up.write(f"{Path(hook.__file__).read_text()}\nreport_points({address!r})\n")
        paths = os.pathsep.join(map(str, (folder / "clock", _ROOT)))
        os.environ.update(BACKLINE_HOME=str(folder / "home"), PYTHONPATH=paths)
        remotes = Remotes(folder, ending)
        self._services = services = Services(folder, report.database, ending)
        self._home = home = open_home()
        ending.enter_context(closing(home.store))
        self._instance = ending.enter_context(registry.open_instance(home))
        self._materials = Materials(folder, home, remotes)
        self._people = People(self._materials, self._instance, services.port, report)
        self._faults = faults = Faults(home, services, self._later, report, most_faults)
        remotes.spoil, faults.at_supervisors_commit = faults.spoil, self._sicken_release
        ending.enter_context(faults.listening(address))

    def run(self):
        self._services.start(self._materials.service.config)
        self._people.top_up()
        self._look()
        if self._work_under_faults():
            self._report.note("the faults are over")
            self._finish()
        self._judge()

    def _work_under_faults(self):
        """Return False if a kind hangs."""
        people, faults = self._people, self._faults
        with ThreadPoolExecutor(1) as pool:
            falling = pool.submit(faults.run)
            try:
                while not falling.done():
                    with faults.alone:
                        if not self._look():
                            return False
                        if not faults.are_over:
                            people.top_up()
                            self._report.unfinished = len(people.at_work())
                            people.meddle()
                    time.sleep(_LOOK_SECONDS)
            finally:
                faults.stopped.set()
                falling.result()
        return True

    def _finish(self):
        """Let the work end, with no help but for people's answers and the passing of time."""
        people = self._people
        while people.open:
            people.hurry()
            if not self._look():
                return
            self._services.restart_the_dead()
            waits = [each.hold.until for each in people.able_to_go_on() if each.hold]
            if until := max(filter(None, waits), default=None):
                self._later(seconds=max((until - clock.now()).total_seconds(), 0))
            time.sleep(_LOOK_SECONDS)
        deadline = time.monotonic() + checks.PATIENCE_SECONDS
        while (left := list(self._left_open())) and time.monotonic() < deadline:
            self._services.restart_the_dead()
            time.sleep(_LOOK_SECONDS)
        for each in left:
            self._report.breach(each)

    def _look(self):
        """Return False if a kind hangs."""
        people, report = self._people, self._report
        people.look()
        report.unfinished = len(people.at_work())
        kinds = {each.item.kind.name for each in people.able_to_go_on()}
        with self._home.store.read() as tx:
            stalls = self._progress.stalls(tx, kinds)
        report.stall = max(stalls.values(), default=0)
        report.longest_stall = max(report.longest_stall, report.stall)
        for kind in (kind for kind, s in stalls.items() if s > checks.PATIENCE_SECONDS):
            held = [each for each in people.statuses.values() if each.item.kind.name == kind]
            said = [(each.item.id, each.state, each.reason, each.run_id) for each in held]
            report.breach(f"no {kind} makes progress: {said}")
        return report.longest_stall <= checks.PATIENCE_SECONDS

    def _left_open(self):
        for run in self._instance.get_runs(dg.RunsFilter(statuses=_OPEN)):
            yield f"the run {run.run_id} of {run.job_name} stays {run.status.value}"
        if has_backfills(self._instance):
            yield "a backfill does not end"
        with self._home.store.read() as tx:
            held = tx.scalars(sa.select(leases.c.item_id).where(leases.c.ended_at.is_(None))).all()
        yield from (f"a lease on {item_id} is still held" for item_id in held)
        deploys = [each for each in self._people.subjects if isinstance(each, Deploy)]
        good = [each.mark for each in deploys if each.variant == "good" and not each.canceled_at]
        served = None
        with suppress(OSError):
            served = self._materials.service.get()
        if served != ["v1", *good][-1] or len(self._materials.service.processes()) != 1:
            yield f"the port answers {served}, from {self._materials.service.processes()}"

    def _judge(self):
        report, people = self._report, self._people
        for subject in people.subjects:
            report.items[f"{subject.item.kind.name} ({subject.variant})"] += 1
            if subject not in people.open:  # Else it has been reported as hanging.
                people.judge(subject)
        for name, words in self._services.own_exits:
            report.breach(f"{name} ended by itself: {words!r}")
        self._save_records()
        self._services.stop()
        for command in machine.left_behind(self._services.standing()):
            report.breach(f"a process is left: {command}")

    def _save_records(self):
        """Write the runs, moves and leases beside the log, since PostgreSQL's data is not kept."""
        with self._report.log.with_name("records.log").open("w") as file:
            for record in self._instance.get_run_records(ascending=True):
                run, ends = record.dagster_run, (record.start_time, record.end_time)
                times = (record.create_timestamp.timestamp(), *filter(None, ends))
                shown = (time.strftime("%H:%M:%S", time.localtime(each)) for each in times)
                item = run.tags.get("dagster/partition")
                why = failure_message(self._instance, run.run_id)
                print(run.run_id, run.job_name, item, run.status.value, *shown, why, file=file)
            with self._home.store.read() as tx:
                for row in (*tx.execute(leases.select()), *tx.execute(events.select())):
                    print(*row, file=file)

    def _sicken_release(self):
        """The supervisor waits here, so the release falls sick before its window can close."""
        sickly = [each for each in self._people.open if each.variant == "sickens"]
        with suppress(StoreError):
            for subject in sickly:
                with self._home.store.read() as tx:
                    if Deployment.load(tx, subject.item.id).state == "monitoring":
                        subject.sicken()
