"""People who keep giving work, answer what it asks, and cancel, retry, correct and backfill it."""

import json
import random
import time
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count

import sqlalchemy as sa

from backline import registry
from pipelines.core import commands, deletion, views
from pipelines.core.kind import Item, RetryRequest
from pipelines.song_analysis.kind import SONGS
from pipelines.stream_clips.states import StepName
from pipelines.stream_clips.subtitles.analyses import ANALYSING, SONG_STOPPED
from pipelines.stream_clips.tables import subtitled_songs
from resources.errors import Refused
from resources.runtime.run_server import request_dispatch
from tests.campaign.many import checks
from tests.campaign.many.items import QUOTAS, Deploy, Song, Stream

# Acts come in this order, and again from the start, so that a short trial has them all.
_ACTS = ("cancel", "correct", "backfill", "resubmit", "correct", "cancel", "retry", "delete")
_FAULTS_PER_ACT = 3
_BACKFILL = """mutation($asked: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $asked) { __typename ... on PythonError { message } }
}"""
_ASSETS = {
    "song": ["song_analysis"],
    "stream": [f"stream_{name}" for name in StepName],
    "task": ["task_plan", "task_change", "task_verdict"],
}
# These need no answer: the song is attended to itself, and the supervisor is started again.
_PASSING = (SONG_STOPPED, "supervisor_down")


class People:
    def __init__(self, materials, instance, port, report):
        self._instance = instance
        self._materials, self._home, self._port = materials, materials.home, port
        self._report, self._dice = report, random.Random(f"people {report.seed}")
        self.subjects, self.open, self.statuses = [], [], {}
        self._given, self._marks, self._acts = Counter(), count(1), count()
        self._act_at = 1
        # When a person will come back to each item that is canceled or asks for an approval.
        self._back_at = {}

    def look(self):
        """Check each open item, and do for it what it asks."""
        self._adopt_songs_of_streams()
        with self._home.store.read() as tx:
            found = views.statuses(tx, registry.kinds(), [each.item.id for each in self.open])
            self.statuses = {status.item.id: status for status in found}
            for subject in self.open:
                for breach in checks.at_any_time(tx, subject, self._report.hit):
                    self._report.breach(f"{subject}: {breach}")
        for subject in list(self.open):
            with suppress(Refused):
                self._attend(subject, self.statuses[subject.item.id])

    def judge(self, subject):
        with self._home.store.read() as tx:
            for breach in checks.at_the_end(tx, subject, self._report.hit):
                self._report.breach(f"{subject}: {breach}")

    def at_work(self):
        """The open items that nobody has canceled."""
        return [each for each in self.open if each.canceled_at is None]

    def able_to_go_on(self):
        """The open items' statuses, but for the streams whose songs are still at work."""
        has_song = any(each.variant == "of a stream" for each in self.open)
        found = (self.statuses.get(each.item.id) for each in self.open)
        return [each for each in found if each and not (has_song and each.reason == ANALYSING)]

    def top_up(self):
        for kind, quota in QUOTAS.items():
            counted = self.open if kind is Deploy else self.at_work()
            for _ in range(quota - sum(isinstance(each, kind) for each in counted)):
                variant = kind.variants[self._given[kind] % len(kind.variants)]
                subject = kind(self._materials, f"mark{next(self._marks):04}", variant)
                with suppress(Refused):  # A deploy, while the supervisor is down.
                    subject.submit()
                    self._given[kind] += 1
                    self._follow(subject)

    def meddle(self):
        if self._report.fired.total() >= self._act_at:
            self._act_at += _FAULTS_PER_ACT
            name = _ACTS[next(self._acts) % len(_ACTS)]
            with suppress(Refused):
                if subject := getattr(self, f"_{name}")():
                    self._did(name, subject)

    def hurry(self):
        """Come back to everything at the next look."""
        self._back_at = dict.fromkeys(self._back_at, 0)

    def _follow(self, subject):
        self._report.note(f"given {subject}")
        self.subjects.append(subject)
        self.open.append(subject)
        request_dispatch(self._home)

    def _adopt_songs_of_streams(self):
        with self._home.store.read() as tx:
            linked = set(tx.scalars(sa.select(subtitled_songs.c.song_id)))
        for song_id in linked - {each.item.id for each in self.subjects}:
            song = Song(self._materials, None, "of a stream")
            song.item = Item(SONGS, song_id)
            self._follow(song)

    def _attend(self, subject, status):
        if subject.canceled_at is not None:
            if not status.is_active and subject not in self._back_at:
                self.open.remove(subject)
            elif not status.is_active and self._is_back(subject):
                commands.retry(self._home, subject.item, RetryRequest())
                subject.canceled_at = None
                self._did("retry after a cancel", subject)
        elif not status.needs_person:
            if not status.is_unfinished:
                self.open.remove(subject)
        elif status.reason == subject.asks:
            if self._is_back(subject):
                self._answer(subject)
        elif status.reason not in _PASSING:
            self._attend_failure(subject)

    def _answer(self, subject):
        if isinstance(subject, Stream) and subject.wants_edit:
            subject.edit()
            return self._did("edit without approving", subject)
        # Only burning in doubtful subtitles takes a second approval.
        if subject.is_approved and subject.variant != "subtitles":
            self._report.breach(f"{subject}: a decision is undone: it asks for approval again")
        subject.approve()
        subject.is_approved = True
        return self._did("approve", subject)

    def _attend_failure(self, subject):
        with self._home.store.read() as tx:
            item = views.as_json(tx, views.status(tx, subject.item))
            crashed = checks.crashes(tx, subject) >= self._home.settings.max_crashes
            for breach in checks.at_any_time(tx, subject, self._report.hit):
                self._report.breach(f"{subject}: {breach}")
        if not item["needs_person"]:  # A backfill has reopened it.
            return
        if crashed or subject.is_rightly_in_doubt(item):
            commands.retry(self._home, subject.item, RetryRequest())
            self._did("retry after its own crashes" if crashed else "confirm a write", subject)
        else:
            why = f"{item['state']} ({item['reason']}): {item['message']}"
            self._report.breach(f"{subject}: it fails for a fault that was not its own, as {why}")
            self.open.remove(subject)

    def _is_back(self, subject):
        back_at = self._back_at.setdefault(subject, time.monotonic() + self._dice.uniform(0, 8))
        if is_back := time.monotonic() >= back_at:
            del self._back_at[subject]
        return is_back

    def _did(self, name, subject):
        self._report.act(name, subject)
        request_dispatch(self._home)

    def _pick(self, subjects):
        """Choose a kind first, and mostly an item that a run holds."""
        subjects = [each for each in subjects if each.mark and each.item.id in self.statuses]
        if kinds := sorted({each.item.kind.name for each in subjects}):
            kind = self._dice.choice(kinds)
            subjects = [each for each in subjects if each.item.kind.name == kind]
            weights = [10 if self.statuses[each.item.id].run_id else 1 for each in subjects]
            return self._dice.choices(subjects, weights)[0]
        return None

    def _cancel(self):
        if not (subject := self._pick(self.at_work())):
            return None
        if not commands.cancel(self._home, subject.item):
            return None
        with self._home.store.read() as tx:
            subject.canceled_at = checks.last_event(tx)
        self._back_at.pop(subject, None)
        if not isinstance(subject, Deploy) and self._dice.random() < 0.7:
            self._back_at[subject] = time.monotonic() + self._dice.uniform(0, 20)
        return subject

    def _correct(self):
        """Only a song with lines of its own, since other songs take a line's correction over."""
        if subject := self._pick(each for each in self.at_work() if each.variant == "lines"):
            subject.correct(self._dice)
        return subject

    def _retry(self):
        """Retry a song that has not failed. For other kinds, that could be an approval."""
        if subject := self._pick(each for each in self.at_work() if isinstance(each, Song)):
            commands.retry(self._home, subject.item, RetryRequest())
        return subject

    def _resubmit(self):
        if subject := self._pick(each for each in self.at_work() if not isinstance(each, Deploy)):
            subject.submit()
        return subject

    def _delete(self):
        """Delete a song that has ended, and give it again."""
        ended = (each for each in reversed(self.subjects) if each not in self.open)
        if subject := next((each for each in ended if each.variant == "lines"), None):
            self.judge(subject)
            deletion.delete(self._home, subject.item)
            subject.lives, subject.corrections, subject.canceled_at = subject.lives + 1, {}, None
            subject.submit()
            self.open.append(subject)
        return subject

    def _backfill(self):
        """Backfill two items of a kind, first those that are canceled or wait for a person."""
        kind = self._dice.choice(sorted(_ASSETS))
        if has_backfills(self._instance):
            return None
        (partitions,) = (each.partitions for each in registry.kinds() if each.name == kind)
        known = self._instance.get_dynamic_partitions(partitions)
        subjects = [each for each in self.subjects if each.item.id in known]
        self._dice.shuffle(subjects)
        subjects.sort(key=lambda each: each.canceled_at is None and each not in self._back_at)
        if not (ids := [each.item.id for each in subjects[:2]]):
            return None
        asked = {"partitionNames": ids, "assetSelection": [{"path": [a]} for a in _ASSETS[kind]]}
        body = json.dumps({"query": _BACKFILL, "variables": {"asked": asked}})
        with (
            suppress(OSError, HTTPException),  # The webserver may be down.
            closing(HTTPConnection("127.0.0.1", self._port, timeout=10)) as connection,
        ):
            connection.request("POST", "/graphql", body, {"Content-Type": "application/json"})
            if b"LaunchBackfillSuccess" in (answer := connection.getresponse().read()):
                return ids
            if b"InvariantViolation" in answer:  # Else it may be that the code server is down.
                self._report.breach(f"a backfill of a {kind} is refused: {answer[:400]}")
        return None


def has_backfills(instance):
    return any(each.status.value == "REQUESTED" for each in instance.get_backfills())
