"""Pages, ticks and a new song read no more of a large home than of a small one."""

from backline.registry import open_instance
from resources.home import open_home
from tests.support import aging
from tests.support.console_server import serving
from tests.support.fakes.webhook import Webhook
from tests.support.query_cost import steps

ITEMS = 2000
# Reading one table of songs, leases or runs to its end takes at least three steps an item.
MOST_STEPS = 2 * ITEMS


def test_nothing_reads_a_whole_table(home, backline, model, monkeypatch):
    ids = aging.make_originals(backline, model, home)
    aging.age(home, ids, ITEMS)
    with open_instance(home) as instance:
        assert len(instance.get_dynamic_partitions("songs")) > 0.8 * ITEMS
    costs = {}

    with Webhook() as webhook, serving(home) as console:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        for name, chore in aging.chores(backline, open_home(), console, ids):
            with steps() as cost:
                chore()
            costs |= {(name, sql): n for sql, n in cost.most.items() if n > MOST_STEPS}

    # A search takes a fixed number of candidates, and lists read the items that they show.
    bounded = ("search_fts MATCH ?\n LIMIT", "GROUP BY anon_1.item_id", "AS may_hold")
    assert [(name, sql) for name, sql in costs if not any(each in sql for each in bounded)] == []
