"""`retry`, `resume` and `cancel` on several items, and the groups of `--help`."""

from backline.cli import cli
from tests.support.driver import verses
from tests.support.fakes.model_server import error


def songs(backline, *names):
    paths = [backline.write(verses(1, name), f"{name}.lrc") for name in names]
    return [each["id"] for each in backline.json("song", *paths, "--detach").items]


def test_an_unknown_id_changes_nothing_and_an_ended_item_does_not_stop_the_others(backline, model):
    ended, *others = songs(backline, "dawn", "noon", "dusk")
    backline("resume", ended)
    assert backline("cancel", *others, "absent").code == 2
    assert [backline.show(each)["state"] for each in others] == ["queued"] * 2

    outcome = backline.json("cancel", ended, *others)
    assert outcome.code == 2 and "already ended" in outcome.err
    assert [each["state"] for each in outcome.items] == ["canceled"] * 2

    outcome = backline.json("retry", *others, others[0])
    assert (outcome.code, [each["state"] for each in outcome.items]) == (0, ["succeeded"] * 2)


def test_retrying_the_failed_items_leaves_a_persons_cancel_alone(backline, model):
    assert backline("retry").code == 2 and "No item has failed" in backline("retry", "--failed").err
    *failing, canceled = songs(backline, "dawn", "noon", "dusk")
    backline("cancel", canceled)
    model.script = lambda request: error(400)
    assert backline("resume", *failing).code == 1

    model.script = lambda request: None
    outcome = backline.json("retry", "--failed")

    assert (outcome.code, {each["id"] for each in outcome.items}) == (0, set(failing))
    assert backline.show(canceled)["state"] == "canceled"


def test_help_lists_each_command_once_in_a_group_and_cuts_none_off(backline):
    listed = backline("--help").out.partition("Songs:")[2]
    names = [line.split()[0] for line in listed.splitlines() if line[:3].strip() and line[0] == " "]
    assert sorted(names[:-1]) == sorted(cli.commands) and "..." not in listed
    assert "Coding tasks:" in listed and "Any item:" in listed
