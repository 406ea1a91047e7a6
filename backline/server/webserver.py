"""The child of `backline up` that serves Dagster's UI and GraphQL behind the middleware."""

import sys

import uvicorn

from backline import registry
from backline.server.middleware import guarded
from resources.home import open_home
from resources.runtime.webserver import dagster_app
from resources.system.platform import use_standard_media_types


def main(host: str, port: str, workspace_file: str) -> None:
    instance = registry.open_instance(open_home())
    # The work above overlaps the code server's start. This input closes when it is ready.
    sys.stdin.read()
    use_standard_media_types()
    with instance, dagster_app(instance, workspace_file) as app:
        # Dagster runs a mutation from a GET as well.
        app = guarded(app, mutating_paths={"/graphql"})
        uvicorn.run(app, host=host, port=int(port), log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
