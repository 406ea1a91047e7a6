"""What people come to the console for, in Chromium, with `backline up` doing the work."""

import pytest

from resources.media import cutting
from tests.backline.console.test_stream import expect, held, stored
from tests.support.driver import verses
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import FILES, GOAL, ScriptedAgents, schema_name
from tests.support.recordings import make_recording
from tests.support.repositories import make_repository

STACK_MS = 200_000


@pytest.mark.timeout(600)
def test_retry_a_song_move_an_edge_raise_a_budget_and_resume_a_task(
    backline, browser, home, model, tmp_path
):
    ScriptedAgents(model)
    as_agents, refused = model.script, {"line 0002", "Plan"}

    def script(request):
        shape = schema_name(request)
        if shape in refused or ("line 0002" in refused and "0002" in (request.line or "")):
            return error(401 if shape == "Plan" else 400)
        return as_agents(request) if shape in ("Plan", "Handover", "Review") else None

    model.script = script
    task = backline.json("task", GOAL, "--repo", make_repository(tmp_path / "repo", FILES)).item
    stream = held(home, [make_recording(tmp_path / "tones.flv", 20)])
    context = browser.new_context(base_url=f"http://127.0.0.1:{backline.up().console_port}")
    song, clips, goal, budgets = (context.new_page() for _ in range(4))

    def reaches(page, state):
        page.bring_to_front()
        expect(page.locator("#state")).to_have_text(state, timeout=STACK_MS)

    clips.goto(f"/items/{stream.id}")
    clips.get_by_label("End of song 2").fill("0:14")
    clips.keyboard.press("Control+Enter")
    song.goto("/")
    song.get_by_text("Analyse a song").click()
    song.get_by_label("A lyric file", exact=True).set_input_files(backline.write(verses(3)))
    song.get_by_role("button", name="Analyse").click()
    reaches(song, "partial")
    refused.clear()

    budgets.goto("/budgets")
    per_item = budgets.locator("#per-item")
    per_item.get_by_label("Tokens").fill("1")
    with budgets.expect_response(lambda response: response.request.method == "POST"):
        per_item.get_by_role("button", name="Save").click()
    song.get_by_role("button", name="Retry the failed lines").click()
    expect(song.locator("#advice")).to_contain_text("Your budget is used up", timeout=STACK_MS)
    per_item.get_by_label("Tokens").fill("1000000")
    per_item.get_by_role("button", name="Save").click()

    expect(budgets.locator("#paused")).to_have_count(0)
    goal.goto("/")
    goal.locator("#needs").get_by_text(GOAL).click()
    reaches(goal, "blocked_pending_human")
    goal.locator("#go-on button").click()

    reaches(song, "succeeded")
    assert model.asked.count(verses(3)[0]) == 1
    reaches(clips, "collection_synced")
    assert cutting.duration_ms(stored(home, stream).songs[1].clip) == pytest.approx(3000, abs=200)
    reaches(goal, "done")
    assert backline.show(task["id"])["verdict"]["passed"]
