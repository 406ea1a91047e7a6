"""The limit: the same requests, sent by asyncio with nothing else to do.

Usage: python bare_calls.py REQUESTS.json, with OPENAI_BASE_URL and OPENAI_API_KEY set.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

import openai

IN_FLIGHT = 16


async def send_all(bodies: list[dict[str, Any]]) -> None:
    slots = asyncio.Semaphore(IN_FLIGHT)
    async with openai.AsyncOpenAI(max_retries=0) as client:

        async def send(body: dict[str, Any]) -> None:
            async with slots:
                await client.chat.completions.create(**body)

        await asyncio.gather(*map(send, bodies))


if __name__ == "__main__":
    asyncio.run(send_all(json.loads(Path(sys.argv[1]).read_text())))
