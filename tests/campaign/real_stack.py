"""A song under a real `backline up`, which is killed among the calls and started again."""

from contextlib import closing

from backline.registry import open_instance
from resources.home import open_home
from tests.campaign import invariants, machine
from tests.campaign.items import Song
from tests.campaign.trial import Verdict
from tests.support.driver import Backline, eventually

_PATIENCE_SECONDS = 300


def try_under_up(case, world):
    """The first kill takes every process at once. The second takes `up`, and the rest must go."""
    song = Song(world.folder, case.variant, world.closing, lambda name: None)
    home, verdict, standing = open_home(), Verdict(case), machine.descendants()
    answer, may_repeat = song.model.script, 0

    def kill_among_the_calls(request):
        nonlocal may_repeat
        response, waiting = answer(request), case.faults[len(verdict.fired) :]
        if waiting and request.number == waiting[0].nth:
            in_flight = invariants.calls_in_flight(home)
            machine.kill([up] if len(verdict.fired) % 2 else machine.descendants() - standing)
            verdict.breaches += machine.left_behind(standing)
            may_repeat += max(in_flight, invariants.calls_in_flight(home))
            verdict.fired.append(waiting[0])
        return response

    song.model.script = kill_among_the_calls
    with closing(Backline(world.folder)) as backline, closing(home.store):
        song.give(home, None)
        for kills in range(1, len(case.faults) + 1):
            up = backline.start("up", "--port", 0)
            eventually(lambda kills=kills: len(verdict.fired) == kills, _PATIENCE_SECONDS, 0.5)
            up.wait()
        backline.start("up", "--port", 0)
        with open_instance(home) as instance:

            def is_over():
                has_ended = invariants.the_item(home)["state"] == song.end
                return has_ended and all(run.is_finished for run in instance.get_runs())

            eventually(is_over, _PATIENCE_SECONDS, 0.5)
        item = invariants.the_item(home)
        verdict.breaches += invariants.breaches(home, song, item, may_repeat=may_repeat)
    verdict.breaches += machine.left_behind(standing)
    return verdict
