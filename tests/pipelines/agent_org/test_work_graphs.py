"""Manifests, the gate, and how branches are merged and sent back."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.agent_org.roles import validator
from pipelines.agent_org.work_graph.records import Manifest, Node, flaws
from tests.support.driver import moves, path_of
from tests.support.fakes.model_server import completion
from tests.support.fakes.scripted_agents import FIX, PLAN, coder_reply, plans, step, text_of, write
from tests.support.repositories import git

A, B = Node(name="a", writes=("a.py",)), Node(name="b", writes=("lib/b.py",))


def but(node, **changes):
    return node.model_copy(update=changes)


def verify(*needs, **more):
    return Node(name="verify", kind="verify", needs=needs, **more)


def around(*branches):
    return Manifest.around(branches, retries=1).nodes


@pytest.mark.parametrize(
    ("nodes", "flaw"),
    [
        (around(but(A, needs=("b",)), but(B, needs=("a",))), "cycle"),
        (around(but(A, needs=("ghost",))), "does not exist"),
        ((A, but(B, needs=("a",)), verify("a")), "Nothing uses or verifies b"),
        ((A, B, verify("a", "b")), "Nothing merges a and b"),
        (around(*(Node(name=f"n{n}") for n in range(9))), "9 branches"),
        (around(but(A, writes=("lib",)), B), "both write lib"),
        ((A, verify("a", retries=None)), "retries"),
        ((A,), "no verifier"),
        ((A, verify("a", writes=("a.py",))), "verifies its own work"),
        (around(A, A), "Two nodes"),
        (around(but(A, name="../a")), "The name"),
        (around(), "no work"),
    ],
)
def test_the_gate_names_each_anti_pattern(nodes, flaw):
    assert flaw in " ".join(flaws(Manifest(nodes=nodes)))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(st.sets(st.integers(0, 5), max_size=2), st.sampled_from("xyz")),
        min_size=1,
        max_size=6,
    )
)
def test_what_passes_the_gate_can_run_in_waves_that_share_no_path(drawn):
    branches = [
        Node(name=f"n{n}", needs=tuple(f"n{k}" for k in needs), writes=(path,))
        for n, (needs, path) in enumerate(drawn)
    ]
    done, clashed = set(), False
    while wave := [b for b in branches if b.name not in done and set(b.needs) <= done]:
        clashed |= len({b.writes for b in wave}) < len(wave)
        done |= {b.name for b in wave}
    assert flaws(Manifest.around(branches, retries=0)) or (
        len(done) == len(branches) and not clashed
    )


def part(name, *writes, **more):
    return {
        "name": name,
        "brief": f"PART-{name}",
        "writes": writes,
        "needs": [],
        "required": True,
    } | more


@pytest.fixture
def parts(agents):
    """A plan that is large enough to split. `parts(name=[replies])` scripts each part's Coder."""
    more = [
        {"id": f"D-{n}", "requirements": ["R1"], "files": [f"{n}.txt"], "change": "Add."}
        for n in "bc"
    ]
    agents.script("Plan", plans(sdd=PLAN["sdd"] + more))

    def script(**replies):
        def reply(request):
            name = next((name for name in replies if f"PART-{name}" in text_of(request)), None)
            queue = replies[name] if name else [coder_reply(FIX)]
            return queue.pop(0) if len(queue) > 1 else queue[0]

        agents.script("Handover", reply)

    return script


def asked_of(agents, name):
    return sum(f"PART-{name}" in text for text in agents.asked("Handover"))


def test_parts_fan_out_and_reflection_reruns_only_the_one_at_fault(
    task, agents, parts, repo, backline
):
    split = [
        part("a", "pages.py"),
        part("b", "b.txt"),
        part("c", "c.txt", needs=["a"]),
        part("d", "d.txt", required=False),
    ]
    agents.script("Split", {"parts": split})
    sees_a = {"tool": "run", "command": "grep -F 'size]' pages.py > c.txt"}
    parts(
        a=[coder_reply(FIX)],
        b=[
            coder_reply(write("b.txt", "bad"), tests="grep good b.txt"),
            coder_reply(write("b.txt", "good"), tests="grep good b.txt"),
        ],
        c=[coder_reply(sees_a)],
        d=[completion("nonsense")],
    )
    item = task().item
    assert item["state"] == "done"
    assert [asked_of(agents, name) for name in "abcd"] == [1, 2, 1, 2]
    assert {("verifying", "reflecting"), ("reflecting", "running")} <= {*moves(item, "work_graph")}
    assert git(repo, "show", f"{item['branch']}:b.txt") == "good"
    assert "start + size]" in git(repo, "show", f"{item['branch']}:c.txt")
    assert len(git(repo, "log", "--oneline", f"main..{item['branch']}").splitlines()) == 2
    states = {node["name"]: node.get("state") for node in item["graphs"][1]["nodes"]}
    assert (states["b"], states["d"]) == ("done", "failed")
    first_pass = next(run for run in backline.runs() if run.job_name == "code_task")
    assert {f"task_change.coder_work[{name}]" for name in "abd"} <= backline.steps(first_pass)


def test_a_rejected_manifest_and_a_lost_required_part_each_fail_the_attempt(task, agents, parts):
    clash = {"parts": [part("a", "pages.py"), part("b", "pages.py")]}
    agents.script("Split", clash, {"parts": [part("a", "pages.py"), part("b", "b.txt")]})
    parts(a=[coder_reply(FIX)], b=[completion("nonsense")])
    item = task().item
    assert {("planning", "failed"), ("running", "failed")} <= {*moves(item, "work_graph")}
    assert "both write pages.py" in agents.asked("Split")[1]
    assert path_of(item).count("coding_failed") == 2 and item["state"] == "done"


def test_parts_that_conflict_go_to_an_adjudicator_whose_work_is_checked(task, agents, parts, repo):
    agents.script("Split", {"parts": [part("a", "pages.py"), part("b", "b.txt")]})
    parts(
        a=[coder_reply(FIX, write("b.txt", "from a\n"))],
        b=[coder_reply(write("b.txt", "from b\n"))],
    )
    said = {"summary": "Both."}
    agents.script("Resolution", step(answer=said), step(write("b.txt", "both\n"), answer=said))
    item = task().item
    assert ("merging", "failed") in moves(item, "work_graph") and item["state"] == "done"
    assert git(repo, "show", f"{item['branch']}:b.txt") == "both"


def test_a_crash_of_the_validator_is_never_a_verdict(task, backline, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(validator, "find_tampering", lambda *args, **more: 1 / 0)
        item = task().item
    assert (item["reason"], item["verdict"], item["loop_round"]) == ("retries_exhausted", None, 1)
    assert [graph["state"] for graph in item["graphs"][2:]] == ["failed"] * 3
    assert [(bug["category"], bug["source"]) for bug in item["bugs"]] == [("core_engine", "engine")]
    assert backline.json("resume", item["id"]).item["state"] == "done"
