"""A small project with an off-by-one, and scripted agents who work on it."""

import copy
import sys
import threading

from tests.support.fakes.model_server import Response, completion

GOAL = "Fix the off-by-one in pagination"
PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
# Starts in a tenth of pytest's time, which counts when a task makes a dozen test runs.
TESTS = "python3 -m unittest -v"
BUGGY = "start + size - 1]"
FILES = {
    "pages.py": f"""\
def page(items, number, size):
    start = (number - 1) * size
    return items[start : {BUGGY}
""",
    "test_pages.py": """\
import unittest

from pages import page


class Pages(unittest.TestCase):
    def test_a_short_page(self):
        self.assertEqual(page([1], 1, 5), [1])

    def test_past_the_end(self):
        self.assertEqual(page([1], 3, 5), [])
""",
}
ACCEPTANCE = """\
import unittest

from pages import page


class FullPages(unittest.TestCase):
    def test_a_full_page(self):
        self.assertEqual(page([1, 2, 3, 4, 5], 2, 2), [3, 4])
"""
PLAN = {
    "brd": "Readers miss the last item of every page.",
    "prd": [{"id": "R1", "text": "A full page holds `size` items."}],
    "sdd": [{"id": "D1", "requirements": ["R1"], "files": ["pages.py"], "change": "Drop the - 1."}],
    "benchmark": [{"id": "C1", "requirements": ["R1"], "command": f"{TESTS} test_full_pages"}],
    "test_files": [{"path": "test_full_pages.py", "content": ACCEPTANCE}],
    "tests_to_change": [],
    "keeps_behaviour": "",
}


def step(*actions, answer=None):
    return {"note": "", "actions": list(actions), "answer": answer}


def edit(path, old, new):
    return {"tool": "edit", "path": path, "old": old, "new": new}


def write(path, content):
    return {"tool": "write", "path": path, "content": content}


def plans(**changes):
    return step(answer=copy.deepcopy(PLAN) | changes)


def coder_reply(*actions, tests=f"{TESTS} test_pages"):
    return step(*actions, answer={"summary": "Done.", "unit_tests": tests, "integration_tests": ""})


def review(*findings, kind="behaviour", **more):
    summary = "I tried other inputs."
    return step(answer={"goal_kind": kind, "summary": summary, "findings": list(findings), **more})


def checking(command, **changes):
    """A plan whose only check is this command."""
    benchmark = [{"id": "C1", "requirements": ["R1"], "command": command}]
    return plans(**{"benchmark": benchmark, "test_files": []} | changes)


def votes(cause, role="coder"):
    return {"detail": f"It is {cause}.", "cause": cause, "role": role}


FIX = write("pages.py", FILES["pages.py"].replace(BUGGY, "start + size]"))


def no_fix(mark="# a try"):
    """A change that leaves the bug where it is."""
    return coder_reply(write("pages.py", f"{FILES['pages.py']}{mark}\n"))


def counting_test(tally, fails_if):
    """A test that knows the number of its run, and whether the change is there."""
    return f"""\
import unittest

from pages import page


class Network(unittest.TestCase):
    def test_sometimes(self):
        with open({str(tally)!r}, "a") as file:
            file.write("x")
            run, changed = file.tell(), page([1], 1, 1) == [1]
        self.assertFalse({fails_if})
"""


def schema_name(request):
    return request.body["response_format"]["json_schema"]["name"].removesuffix("Step")


def text_of(request):
    return "\n".join(message["content"] for message in request.body["messages"])


class ScriptedAgents:
    """Answers by the schema that is asked for. The last reply of a script is repeated.

    A reply may be a function of the request. Unscripted, the agents fix the bug at once.
    """

    def __init__(self, server):
        self._server = server
        self._lock = threading.Lock()
        self._scripts = {
            "Plan": [plans()],
            "Handover": [coder_reply(FIX)],
            "Review": [review()],
            "Judgement": [votes("coder")],
            "Choice": [{"draft": "afresh", "reason": "It is smaller."}],
        }
        server.script = self._answer

    def script(self, schema, *replies):
        self._scripts[schema] = list(replies)

    def asked(self, schema):
        return [text_of(each) for each in self._server.requests if schema_name(each) == schema]

    def _answer(self, request):
        with self._lock:
            script = self._scripts[schema_name(request)]
            reply = script.pop(0) if len(script) > 1 else script[0]
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, Response) else completion(reply)
