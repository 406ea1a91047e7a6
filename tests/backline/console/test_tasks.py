"""The pages of tasks and bugs, with real tasks behind them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from backline.console.app import create_app
from pipelines.agent_org import lifecycle, resuming
from tests.support.fakes.scripted_agents import (
    FILES,
    FIX,
    GOAL,
    TESTS,
    ScriptedAgents,
    coder_reply,
    no_fix,
    plans,
    review,
    text_of,
    votes,
    write,
)
from tests.support.repositories import make_repository

HOSTILE = (
    '<img src=x onerror="alert(1)"> ![a](/a.png) [b](javascript:b) `</code><script>` {{ 7*7 }}'
)
LESSON = "- Run the Benchmark before you answer."


@pytest.fixture
def agents(model):
    return ScriptedAgents(model)


@pytest.fixture
def task(backline, agents, tmp_path):
    repo = make_repository(tmp_path / "repo", FILES)
    return backline.json("task", GOAL, "--repo", repo, "--detach").item


def work(backline):
    """On another thread, since Playwright keeps this one's event loop."""
    with ThreadPoolExecutor(1) as thread:
        while thread.submit(backline.run_what_is_due, "dispatch").result():
            pass


def test_a_blocked_task_shows_hostile_text_as_text_and_is_resumed_with_a_note(
    page, task, agents, backline
):
    def split(request):
        marks = {"view is correctness": "coder", "view is the completeness": "planning"}
        cause = next((marks[mark] for mark in marks if mark in text_of(request)), "skill_defect")
        return votes(cause) | {"detail": HOSTILE}

    agents.script("Plan", plans(brd=HOSTILE))
    agents.script("Handover", no_fix(f"# {HOSTILE}"), coder_reply(FIX))
    agents.script("Judgement", split)
    agents.script("Revision", {"habits": LESSON})
    work(backline)
    bug = backline.show(task["id"])["bugs"][0]["id"]

    page.goto(f"/items/{bug}")
    assert page.locator(".views li").count() == 3 and page.locator("#advice").count() == 0
    page.get_by_role("link", name=task["id"]).click()
    assert "three views disagree" in page.inner_text("#advice")
    assert "backline resume" not in page.inner_text("#advice")
    for place in ("#brd", "#diff", ".views"):
        assert '<img src=x onerror="alert(1)"> ![a](/a.png) [b]' in page.inner_text(place)
    assert page.locator("main img, main script, #plan a, .views a, .diff a").count() == 0
    assert page.text_content(".diagram .present") == "blocked_pending_human"
    assert "test_a_full_page" in page.inner_text("#verdict")
    assert "R1: A full page" in page.inner_text(".lineage")

    page.get_by_label("The cause").select_option("skill_defect")
    page.get_by_label("A note for the agents").fill("Look at the slice's end.")
    page.get_by_role("button", name="Resume").click()
    page.locator("#goal", has_text="Look at the slice's end.").wait_for()
    work(backline)
    page.locator("#state", has_text="done").wait_for()
    assert "Look at the slice's end." in agents.asked("Handover")[-1]
    assert page.locator("#graphs .box.good").count() == page.locator("#graphs .box").count() > 0

    assert "start + size]" in page.inner_text("#diff")
    page.locator("#diff").get_by_role("link", name="1", exact=True).click()
    page.locator("#diff", has_text="onerror").wait_for()

    assert page.inner_text(f"#{bug} .added") == f"+{LESSON}"
    page.get_by_role("button", name="Go back to version 1").click()
    page.get_by_role("button", name="Use version 2").wait_for()
    assert [each["in_use"] for each in backline.json("skills", "coder").items] == [True, False]

    page.set_viewport_size({"width": 390, "height": 800})
    page.click("#path summary")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_plan_is_approved_and_its_work_revised_and_merged_by_buttons(
    page, agents, backline, tmp_path
):
    def press(button, then):
        page.get_by_role("button", name=button, exact=True).click()
        page.locator("#state", has_text=then).wait_for()
        work(backline)

    repo = make_repository(tmp_path / "repo", FILES)
    task = backline.json("task", GOAL, "--repo", repo, "--review-plan", "--detach").item
    agents.script("Plan", plans() | {"note": HOSTILE})
    work(backline)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"/items/{task['id']}")
    assert "Only if you ask, into main" in page.inner_text("#will-merge")
    assert HOSTILE in page.text_content("#activity") and page.locator("main img").count() == 0
    press("Plan again", "planning")
    page.locator("#advice", has_text="waits for your approval").wait_for()
    press("Approve the plan", "coding")
    page.locator("#result", has_text="test_a_full_page").wait_for()

    checks = [{"id": "C1", "requirements": ["R1"], "command": TESTS}]
    agents.script("Plan", plans(benchmark=checks, test_files=[], keeps_behaviour="A comment."))
    agents.script("Handover", coder_reply(write("pages.py", f"# From 1.\n{FIX['content']}")))
    agents.script("Review", review(kind="documentation"))
    page.get_by_label("Ask for a change").fill("Say where pages start.")
    press("Revise", "planning")
    press("Approve the plan", "coding")
    press("Merge into main", "validating")
    page.locator("#message", has_text="Merged into main").wait_for()
    assert (repo / "pages.py").read_text().startswith("# From 1.")


def test_a_report_becomes_a_bug_of_its_task_and_bad_forms_are_refused(console, task, backline):
    here = f"/items/{task['id']}"
    assert "No plan yet" in console.get(f"{here}?diff=x&sdd=%00").text
    page = console.post(f"{here}/bugs", data={"text": f"Page 0\r\n{HOSTILE}"})
    bug = backline.show(page.url.path.removeprefix("/items/"))
    assert (bug["text"], bug["state"]) == (f"Page 0\n{HOSTILE}", "human_reported")
    assert f'href="{here}"' in page.text and "<img src=x" not in page.text
    assert f'href="{page.url.path}"' in console.get(here).text

    assert "report is empty" in console.post(f"{here}/bugs").text
    assert console.post(f"{page.url.path}/bugs", data={"text": "x"}).status_code == 404
    for role, version in (("coder", "2"), ("coder", "nan"), ("coder", ""), ("judge", "1")):
        refused = console.post(f"{here}/skill", data={"role": role, "version": version})
        assert refused.status_code == 400


def test_each_reason_to_block_has_a_look_and_advice_of_its_own():
    reasons = {*resuming.DECISION_REASONS, *lifecycle.LIMIT_REASONS, "merge_conflict"}
    reasons = reasons - {"price_unknown"} | {"suite_too_slow", "setup_failed"}
    advisor = create_app(None, "").state.advice
    console_advice = advisor.shared | advisor.by_kind["task"]
    advised = [console_advice[reason] for reason in reasons]
    assert len({each.family for each in advised}) == len(reasons)
    assert len({each.todo for each in advised}) == len(reasons)


def test_a_task_whose_set_up_fails_is_given_again_from_its_page(page, agents, backline, tmp_path):
    repo = make_repository(tmp_path / "repo", FILES)
    first = backline.json("task", GOAL, "--repo", repo, "--setup", "exit 7", "--detach").item
    work(backline)
    page.goto(f"/items/{first['id']}")
    page.get_by_role("link", name="Change the task").click()
    page.locator("#again").get_by_label("A command that installs").fill("true")
    page.get_by_role("button", name="Give it again").click()
    page.wait_for_url(lambda url: first["id"] not in url)
    second = backline.show(page.url.rsplit("/", 1)[1])
    assert second["setup"] == "true"
    assert all(second[name] == first[name] for name in ("goal", "repo", "test", "base_branch"))
