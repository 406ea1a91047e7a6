"""The pages of deploys, with a real supervisor behind them."""

import re
from html import unescape

from pipelines.agent_org.root_cause.bugs import record_engine_bug
from pipelines.deploys.signals import MAX_EXITS, MAX_FAILED_PROBES, Signals, Tally, anomaly
from tests.support.driver import eventually
from tests.support.supervised_site import Site


def words(response):
    assert response.status_code == 200
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def test_a_rollback_is_explained_on_the_list_the_deployment_and_its_bug(
    console, backline, tmp_path
):
    assert "backline supervise CONFIG" in words(console.get("/deploys"))
    site = Site(backline, tmp_path)
    site.configure(window_seconds=600)
    supervisor = site.supervise()
    here = f"/items/{(deployment := site.begin('<b>v2', 'monitoring'))}"
    assert "This rolls production back" in console.get(here).text
    assert "does not apply" in console.get(f"/selection?do=delete&id={deployment}").text
    assert console.post("/deploys", data={"ref": "HEAD"}).url.path == here
    assert "no commit, branch or tag" in console.post("/deploys", data={"ref": "--help"}).text
    eventually(lambda: "<polyline" in console.get(here).text)
    watched = words(console.get(here))
    assert "% of the window" in watched and "passed canary task" in watched
    assert "Ctrl-C" not in watched
    assert "monitoring serving" in words(console.get("/deploys"))

    site.flag("<b>v2-sickens")
    item = site.reach(deployment, "rolled_back")
    listed, page = words(console.get("/deploys")), console.get(here)
    assert f"Live release {item['previous_commit'][:12]} Port {site.port}" in listed
    assert "3 health probes in a row failed" in listed
    assert f"Revert {item['revert_commit'][:12]}" in words(page)
    assert "<b>v2 live" in words(page) and "<b>" not in page.text
    assert f'href="/items/{item["rollback_bug_id"]}"' in page.text
    for shown in (page, console.get(f"/items/{item['rollback_bug_id']}")):
        assert "Failed probes in a row 3 anomaly" in words(shown)

    supervisor.close()
    assert f"backline supervise {site.config}" in words(console.get("/deploys?after=%00"))


def test_the_bounds_on_a_page_are_the_ones_that_the_supervisor_goes_by(console, home):
    def signals(usual_errors, errors, work, verdicts):
        window = Tally(work=work, errors=errors, verdicts=20)
        before = Tally(work=50, errors=usual_errors, verdicts=verdicts, approved=verdicts)
        return Signals(exits=0, failed_probes=0, window=window, baseline=before)

    for usual, bound in ((0, 20), (15, 60)):
        harmless = [signals(usual, 2, 2, 9), signals(usual, bound, 100, 9)]
        assert not any(map(anomaly, harmless)) and anomaly(signals(usual, 3, 3, 9))
        for fault, told in (
            (anomaly(signals(usual, bound + 1, 100, 9)), "that takes 10 earlier verdicts"),
            (
                anomaly(signals(usual, 0, 100, 10)),
                "0 of 20 verdicts anomaly An anomaly if far from",
            ),
        ):
            with home.store.write() as tx:
                text = f"{bound} {fault.message}"
                bug = record_engine_bug(tx, "rollback", text, signals=fault.model_dump())
            page = words(console.get(f"/items/{bug}"))
            assert f"at 3, if that is over {bound}%" in page and told in page
            assert f"exits 0 An anomaly at {MAX_EXITS}." in page
            assert f"in a row 0 An anomaly at {MAX_FAILED_PROBES}." in page
