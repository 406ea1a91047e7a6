"""The service outlives its supervisor, and is restarted when it hangs."""

import os
import signal
import socket

import pytest

from backline.supervisor.keeper import find_keeper
from tests.support.driver import eventually
from tests.support.supervised_site import SteadyClient


def release_process(site):
    ((process, _),) = site.running()
    return process


def test_clients_notice_no_kill_of_the_supervisor_and_the_next_one_takes_over(site, backline):
    site.supervise()
    assert "Stop it first" in backline("supervise", "--stop").err
    port, first = site.port, release_process(site)
    with SteadyClient(site) as client:
        site.supervisor.kill()
        site.supervisor.wait()
        site.supervise()
        assert (site.port, release_process(site), site.get()) == (port, first, "v1")
        assert site.deploy("v2").item["state"] == "finalized"

        site.supervisor.send_signal(signal.SIGHUP)
        site.supervisor.wait()
        with socket.create_server(("127.0.0.1", 0)) as taken:
            site.configure(port=taken.getsockname()[1])
            assert "Cannot listen" in backline("supervise", site.config).err
        release_process(site).kill()
        assert site.get() == "v2"
    assert client.failures == []

    assert backline("supervise", "--stop").out == "The service is stopped.\n"
    assert site.processes() == []
    with pytest.raises(ConnectionRefusedError):
        site.get()
    assert "No service is running" in backline("supervise", "--stop").out


def test_a_cutover_that_fails_with_no_supervisor_ends_on_the_old_release(site):
    site.supervise()
    site.flag("v2-pauses-live")
    deployment = site.begin("v2 stillborn-live", "cutover_in_progress")
    eventually(lambda: site.processes() == [deployment])
    site.supervisor.kill()
    site.flag("v2-pauses-live", on=False)

    assert site.get() == "v1"


def test_a_hung_release_and_a_killed_keeper_are_replaced(site, home):
    site.configure(hang_seconds=1)
    site.supervise(with_faults="from backline.supervisor import checks\nchecks._PROBE_SECONDS = 1")
    (hung := release_process(site)).send_signal(signal.SIGSTOP)
    assert site.get() == "v1" and not hung.is_running()
    eventually(lambda: "stopped answering" in site.supervisor.printed)

    orphan = release_process(site)
    find_keeper(home.path / "releases").process.kill()
    eventually(lambda: [process for process, _ in site.running() if process != orphan])
    assert (site.get(), len(site.processes())) == ("v1", 1)


def test_a_frozen_keeper_is_replaced_by_a_running_supervisor_and_by_the_next(site, home):
    impatient = (
        "from backline.supervisor import keeper_client\nkeeper_client._PROBES_UNTIL_FROZEN = 1"
    )

    def freeze():
        process = find_keeper(home.path / "releases").process
        os.kill(process.pid, signal.SIGSTOP)
        return process, release_process(site)

    def assert_replaced(keeper, release):
        eventually(lambda: [process for process, _ in site.running() if process != release])
        assert (site.get(), len(site.processes())) == ("v1", 1)
        assert "froze" in site.supervisor.printed and not keeper.is_running()

    site.supervise(with_faults=impatient)
    assert_replaced(*freeze())

    site.supervisor.kill()
    site.supervisor.wait()
    frozen = freeze()
    site.supervise(with_faults=impatient)
    assert_replaced(*frozen)
