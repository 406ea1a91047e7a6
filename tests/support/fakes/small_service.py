"""A service to deploy. The file `release` beside it holds its name, and then its faults."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

NAME, *FAULTS = Path("release").read_text().split()
ROLE, PORT = os.environ["DEPLOY_ROLE"], int(os.environ["PORT"])
FLAGS = Path(os.environ["SERVICE_FLAGS"])


def has(fault):
    return fault in FAULTS or (FLAGS / f"{NAME}-{fault}").exists()


def pause(place):
    while has(f"pauses-{place}"):
        time.sleep(0.05)


def write(statement):
    if "://" in (address := os.environ["DATABASE"]):
        subprocess.run(["psql", "-Xq", "-c", statement, address], check=True)
    else:
        with closing(sqlite3.connect(address, timeout=30)) as database, database:
            database.execute(statement)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if has("crashes") and ROLE == "live" and self.path == "/":
            os._exit(9)
        is_ill = has("sickens") and ROLE == "live" and self.path == "/health"
        write("CREATE TABLE IF NOT EXISTS notes (name text, role text)")
        if self.path == "/note":
            write(f"INSERT INTO notes VALUES ('{NAME}', '{ROLE}')")
        self.send_response(500 if is_ill or (has("forgets") and self.path == "/note") else 200)
        self.end_headers()
        self.wfile.write(NAME.encode())

    def log_message(self, *_):
        pass


if sys.argv[1] == "install":
    pause("install")
    sys.exit(has("uninstallable"))
elif sys.argv[1] == "canary":
    pause("canary")
    urlopen(f"http://127.0.0.1:{PORT}/note").close()
else:
    print(NAME, ROLE, "sees", sorted(name for name in os.environ if "KEY" in name), flush=True)
    print("Its settings:", os.environ.get("SHOP_LOGIN"), os.environ["DATABASE"], flush=True)
    if has("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if has("hangs-once"):
        (FLAGS / f"{NAME}-hangs-once").unlink()
        signal.pause()
    pause(ROLE)
    if has("quits"):
        sys.exit(0)
    if has("stillborn") or has(f"stillborn-{ROLE}"):
        sys.exit("It cannot start.")
    ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
