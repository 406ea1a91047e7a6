"""The haiku's one step, and how it is stored."""

from pipelines.core.steps import StepRecord, run_step
from resources.frozen import Frozen
from resources.limits.structured_model import StructuredModel
from resources.llm.messages import Message, Prompt, Question
from resources.llm.replies import parse
from resources.store.machines import move
from tests.example_kind.kind import HAIKU, HaikuState
from tests.example_kind.tables import haikus


class Poem(Frozen):
    poem: str


class HaikuRecord(StepRecord):
    """With one step, the item's own row can hold the attempts and the result."""

    def __init__(self, haiku_id):
        self.id = haiku_id

    def load(self, tx):
        return tx.execute(haikus.select().filter_by(id=self.id)).one()

    def claim(self, tx, item):
        self.row = self.load(tx)
        return item.state == HaikuState.QUEUED

    def attempts(self, tx):
        return self.row.attempts

    def succeed(self, tx, result):
        move(tx, HAIKU, self.id, self.load(tx).state, HaikuState.WRITTEN, poem=result.poem)

    def wait(self, tx, item, failure, attempts, until=None):
        tx.execute(haikus.update().filter_by(id=self.id), {"attempts": attempts})

    fail = wait


def write_poem(lease, client_for):
    record = HaikuRecord(lease.item_id)

    def work(step):
        haiku = record.row
        task = Message("system", 'Write a haiku about the topic. Reply as JSON: {"poem": "..."}')
        prompt = Prompt((task, Message("user", haiku.title)), Poem, usual_tokens=40)
        model = StructuredModel(lease, client_for(haiku.model), haiku.model)
        model.ask(haiku.id, Question(prompt, lambda text: parse(text, Poem)), step.succeed_in)

    run_step(lease, record, work)
