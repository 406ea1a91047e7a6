"""The same requests as `bare_calls.py` sends, through DBOS or through stock Dagster.

Usage: python peers.py {dbos,dagster} REQUESTS.json, with OPENAI_BASE_URL and OPENAI_API_KEY set.
"""

import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openai

IN_FLIGHT = 16


def through_dbos(path: Path) -> None:
    """One workflow with a durable step for each call, on SQLite."""
    from dbos import DBOS

    database = f"sqlite:///{path.with_name('dbos.sqlite')}"
    DBOS(config={"name": "lines", "system_database_url": database, "run_admin_server": False})
    client, slots = openai.AsyncOpenAI(max_retries=0), asyncio.Semaphore(IN_FLIGHT)

    @DBOS.step()
    async def ask(body: dict[str, Any]) -> str | None:
        async with slots:
            return (await client.chat.completions.create(**body)).choices[0].message.content

    @DBOS.workflow()
    async def song() -> None:
        await asyncio.gather(*map(ask, json.loads(path.read_text())))

    DBOS.launch()
    asyncio.run(song())
    DBOS.destroy()


def dagster_job() -> Any:
    import dagster as dg

    @dg.op(out=dg.DynamicOut(), config_schema=str)
    def lines(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[Any]]:
        for number, body in enumerate(json.loads(Path(context.op_config).read_text())):
            yield dg.DynamicOutput(body, str(number))

    @dg.op
    def ask(body: Any) -> Any:
        return (
            openai.OpenAI(max_retries=0).chat.completions.create(**body).choices[0].message.content
        )

    # The quickest that its own executors get: processes forked with everything imported.
    preloaded = {"forkserver": {"preload_modules": ["dagster", "openai", "openai.resources"]}}
    stock = dg.multiprocess_executor.configured(
        {"max_concurrent": IN_FLIGHT, "start_method": preloaded}
    )

    @dg.job(executor_def=stock)
    def song() -> None:
        lines().map(ask)

    return song


def through_dagster(path: Path) -> None:
    import dagster as dg

    (home := path.with_name("dagster")).mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    config = {"ops": {"lines": {"config": str(path)}}}
    with dg.DagsterInstance.from_config(str(home)) as instance:
        assert dg.execute_job(dg.reconstructable(dagster_job), instance, run_config=config).success


if __name__ == "__main__":
    {"dbos": through_dbos, "dagster": through_dagster}[sys.argv[1]](Path(sys.argv[2]))
