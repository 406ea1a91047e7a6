import subprocess
import sys

PROGRAM = """
import sys
from resources.llm import providers
from resources.settings import load_settings

providers.client_for(load_settings(), "test-model")
assert "openai.types.responses.response" not in sys.modules
from openai.types import Batch
import openai

assert openai.types.Batch is Batch and openai.OpenAI().models.list().data[0].id == "test-model"
"""


def test_the_model_client_loads_no_types_that_it_does_not_use_and_they_still_work(model):
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
