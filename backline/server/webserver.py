"""The child of `backline up` that serves Dagster's UI and GraphQL behind the middleware."""

import sys

import uvicorn

from backline.server.middleware import guarded
from resources.runtime.webserver import dagster_app


def main(host: str, port: str, workspace_file: str) -> None:
    # The imports above overlap the code server's. This input closes when that server is ready.
    sys.stdin.read()
    with dagster_app(workspace_file) as app:
        # Dagster runs a mutation from a GET as well.
        app = guarded(app, mutating_paths={"/graphql"})
        uvicorn.run(app, host=host, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
