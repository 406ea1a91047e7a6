"""Part of `sitecustomize`: each Backline process stops at every fault point, and reports it."""

import os
import socket
import sys
from contextlib import suppress

from resources import fault_points


def report_points(address):
    role = "supervisor" if "supervise" in sys.orig_argv else "other"
    if {"backline.server.runs", "resources.runtime.execute_run"} & set(sys.orig_argv):
        role = "run"

    def report(place):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as line:
            line.connect(address)
            line.sendall(f"{os.getpid()} {role} {place}\n".encode())
            line.recv(1)

    fault_points.listen(report)
    if host := os.environ.get("CAMPAIGN_HOST"):  # No other host can look its processes up.
        socket.gethostname = lambda: host
