"""For each kind that Dagster runs: how to submit an item that needs a model, and how to answer."""

import json

from pipelines.stream_clips.tables import stream_tasks, transcript_chunks
from tests.releases.make_home import answer_everything
from tests.support.driver import verses
from tests.support.fakes.model_server import completion
from tests.support.repositories import make_repository


class Subject:
    def __init__(self, backline, model, home):
        self.backline, self.model, self.home = backline, model, home
        self.prepare()
        self.answer_well()

    def prepare(self):
        pass

    def answer(self, request):
        return None

    def answer_well(self):
        self.model.behave()
        self.model.script = self.answer

    def submit(self):
        return self.backline.json(*self.command, "--detach").item["id"]


class Song(Subject):
    def prepare(self):
        self.command = "song", self.backline.write(verses(1))


class Stream(Subject):
    """It starts with its transcript and one unnamed song, so that no speech model is needed."""

    def prepare(self):
        from tests.support.recordings import make_recording

        self.command = "stream", make_recording(self.backline.folder / "stream.flv", 4)

    def submit(self):
        stream_id = super().submit()
        cues = [{"start_ms": 0, "end_ms": 3000, "text": " ".join(verses(4))}]
        chunk = {"start_ms": 0, "end_ms": 5000, "cues": cues, "sound": bytes(2 * 768 * 5)}
        song = {"start_ms": 0, "end_ms": 3000, "confidence": 1}
        with self.home.store.write() as tx:
            unseen = stream_tasks.update().filter_by(id=stream_id, songs=None)
            if tx.execute(unseen, {"songs": [song]}).rowcount:
                tx.execute(transcript_chunks.insert(), {"task_id": stream_id, **chunk})
        return stream_id

    def answer(self, request):
        return completion({"evidence": "", "title": "", "artist": "", "sure": False})


class Task(Subject):
    def prepare(self):
        repo = make_repository(self.backline.folder / "repo", {"notes.txt": "broken\n"})
        self.command = "task", "Fix the notes", "--repo", repo
        answer_everything(self.model)
        self.answer = self.model.script


class Bug(Task):
    def prepare(self):
        super().prepare()
        task_id = self.backline.json(*self.command).item["id"]
        self.command = "bug", "It could be better", "--task", task_id


class Haiku(Subject):
    command = "haiku", "an old pond"

    def answer(self, request):
        return completion({"poem": "Still water."})


SUBJECTS = {each.__name__.lower(): each for each in (Song, Stream, Task, Bug, Haiku)}


def question_of(request):
    """What a request is about. A repair request is about the same as the one before it."""
    return json.dumps(request.body["messages"][:2])
