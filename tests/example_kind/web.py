"""The haiku's form in the console. Its items get the generic page."""

from pipelines.core.web import ItemPage, SubmitForm, Web
from tests.example_kind.commands import submit
from tests.example_kind.request import HaikuRequest

FORM = SubmitForm("/haikus", "Write a haiku", "Write", HaikuRequest, submit)
WEB = Web(pages={"haiku": ItemPage()}, forms=[FORM])
