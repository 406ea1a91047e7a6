import pytest

from resources.frozen import Frozen
from resources.llm.messages import Call, Message, Prompt
from resources.llm.providers import choose_model, client_for
from resources.settings import load_settings


class Translation(Frozen):
    translation: str


@pytest.fixture
def send():
    """Make one call with the client that the settings give at that moment."""

    def send(line="Row the boat"):
        settings = load_settings()
        model = choose_model(settings, None)
        messages = Message("system", "Translate."), Message("user", f'{{"line": "{line}"}}')
        call = Call(model, Prompt(messages, Translation, 10), 100)
        return client_for(settings, model).send(call, lambda: False)

    return send
