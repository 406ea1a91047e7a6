import random

import pytest

from resources.limits.shares import CallShare, divide


@pytest.mark.parametrize(
    ("limit", "wants", "shares"),
    [
        (16, [1], [16]),
        (16, [16, 16], [8, 8]),
        (16, [16, 1], [15, 1]),
        (16, [2, 2], [8, 8]),
        (2, [2, 2, 2], [1, 1, 0]),
    ],
)
def test_the_limit_is_divided_evenly_among_those_who_can_use_it(limit, wants, shares):
    assert divide(limit, wants) == shares


def test_a_newcomer_gets_its_share_as_the_calls_of_the_first_come_back(home):
    first, second = (CallShare(home.store, "account", 8, 600) for _ in range(2))
    assert first.renew(wanted=1, in_use=0) == 8
    assert second.renew(wanted=8, in_use=0) == 0
    assert first.renew(wanted=8, in_use=8) == 4
    assert second.renew(wanted=8, in_use=0) == 0
    assert first.renew(wanted=8, in_use=5) == 4
    assert second.renew(wanted=8, in_use=0) == 3
    assert first.renew(wanted=0, in_use=0) == 0
    assert second.renew(wanted=8, in_use=3) == 8
    assert CallShare(home.store, "another account", 8, 600).renew(wanted=1, in_use=0) == 8


def test_the_share_of_a_silent_process_expires(home, later):
    silent, other = (CallShare(home.store, "account", 8, 600) for _ in range(2))
    assert (silent.renew(8, 0), other.renew(8, 0)) == (8, 0)
    later(hours=1)
    assert (other.renew(8, 0), silent.renew(8, 0)) == (8, 0)


def test_calls_in_flight_never_pass_the_limit_in_any_order_of_events(home):
    chance, limit = random.Random(1), 5
    shares = [CallShare(home.store, "account", limit, 600) for _ in range(4)]
    allowed, flying, most = [0] * 4, [0] * 4, 0
    for _ in range(300):
        n = chance.randrange(4)
        flying[n] = chance.randint(0, max(flying[n], allowed[n]))
        wanted = flying[n] + chance.choice([0, 0, 1, 9])
        allowed[n] = shares[n].renew(wanted, max(flying[n], allowed[n]))
        most = max(most, sum(map(max, flying, allowed)))
    assert most == limit
