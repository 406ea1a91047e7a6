"""One call to a model: throttled, under a total deadline, and possible to give up on."""

import asyncio
import concurrent.futures
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import httpx2
import openai

from resources import clock
from resources.digest import digest
from resources.errors import ErrorKind
from resources.http_client import BoundedClient, DeadlineExceeded, ReplyTooLarge
from resources.limits.shares import CallShare
from resources.llm.dialect import Dialect
from resources.llm.errors import CallAborted, ModelError, classify
from resources.llm.messages import Call, Reply
from resources.llm.replies import read_reply
from resources.llm.throttle import Throttle, keep_within
from resources.reply_limits import max_answer_characters
from resources.settings import Settings
from resources.store.database import Store
from resources.text import json_or_text, storable

# Once work is stopping, a reply that is nearly here is still worth having: it is paid for.
GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.2
# Calls queued behind an error that concerns the whole account get that error without being sent.
_OUTAGE = timedelta(seconds=1)
_ACCOUNT_WIDE = (ErrorKind.FATAL, ErrorKind.NO_CREDIT, ErrorKind.USAGE_LIMIT)


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    key: str | None = field(repr=False)
    dialect: Dialect = field(default_factory=Dialect)

    @property
    def account(self) -> str:
        """An id for the account that does not reveal the key."""
        return digest(self.base_url, self.key)

    @property
    def is_on_this_computer(self) -> bool:
        url = urlsplit(self.base_url)
        return url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")


class ModelClient:
    """A thread-safe client. All calls of a process share its connections and its limit."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.account = endpoint.account
        self._endpoint = endpoint
        self._settings = settings
        self._openai = openai.AsyncOpenAI(
            base_url=endpoint.base_url,
            api_key=endpoint.key or "none",
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=10),
            http_client=BoundedClient(
                settings.call_seconds,
                limits=openai.DEFAULT_CONNECTION_LIMITS,
                # A proxy from the environment cannot reach this computer's loopback.
                trust_env=not endpoint.is_on_this_computer,
            ),
        )
        self._throttle = Throttle(settings.concurrency, settings.retry_seconds)
        self._turns = threading.Semaphore(2 * settings.concurrency)
        # By model: the wording that last worked, and the one that the next call starts with.
        self._proven: dict[str, Dialect] = {}
        self._dialects: dict[str, Dialect] = {}
        self._outages: dict[str, tuple[datetime, ModelError]] = {}
        # Only asyncio can end a call that is under way.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="model-calls", daemon=True).start()
        self._sharing: asyncio.Task[None] | None = None

    def share_limit(self, store: Store) -> None:
        """Share the call limit with every process that uses this account and `store`."""
        settings = self._settings
        share = CallShare(store, self.account, settings.concurrency, settings.lease_seconds)

        def begin() -> None:
            if self._sharing is None:
                self._sharing = self._loop.create_task(keep_within(share, self._throttle))

        # A local model's server queues the calls of several processes itself.
        if self.account == self._endpoint.account:
            self._loop.call_soon_threadsafe(begin)

    @contextmanager
    def turn(self, stopping: Callable[[], bool]) -> Iterator[None]:
        """Wait to be among the next callers, who do their bookkeeping while others' calls fly."""
        while not self._turns.acquire(timeout=GRACE_SECONDS / 2):
            if stopping():
                raise CallAborted
        try:
            yield
        finally:
            self._turns.release()

    def send(self, call: Call, stopping: Callable[[], bool]) -> Reply:
        """Raise `ModelError`, or `CallAborted` soon after `stopping()` turns true."""
        future = asyncio.run_coroutine_threadsafe(self._send(call, stopping), self._loop)
        give_up_at = None
        while not concurrent.futures.wait([future], _POLL_SECONDS).done:
            if stopping():
                give_up_at = give_up_at or time.monotonic() + GRACE_SECONDS
                if (not call.sent or time.monotonic() > give_up_at) and future.cancel():
                    raise CallAborted
        return future.result()

    async def _send(self, call: Call, stopping: Callable[[], bool]) -> Reply:
        async with self._throttle.slot():
            until, known = self._outages.get(call.model, (None, None))
            if until and known and clock.now() < until:
                raise ModelError(known.kind, known.reason, str(known), wait=known.wait)
            if stopping():
                raise CallAborted
            call.sent, sent_at = True, time.monotonic()
            try:
                reply = await self._in_its_dialect(call)
            except ReplyTooLarge as error:
                reply = Reply("", usage=None, oversize=str(error))
            except ModelError as error:
                raise self._learn_from(error, call.model, sent_at) from None
            self._throttle.succeeded()
            if len(reply.text) > (most := max_answer_characters(call.max_tokens)):
                oversize = f"the reply is over the limit of {most:,} characters"
                return replace(reply, text="", cut_off=False, oversize=oversize)
            return reply

    def _redact(self, text: str) -> str:
        """Remove the key, which some providers quote in their complaint."""
        key = self._endpoint.key or ""
        return storable(text.replace(key, "[key]") if len(key) >= 6 else text)

    def _learn_from(self, error: ModelError, model: str, sent_at: float) -> ModelError:
        error.args, error.detail = (self._redact(str(error)),), self._redact(error.detail)
        if error.kind is ErrorKind.RATE_LIMIT:
            self._throttle.rate_limited(sent_at, error.wait)
            if self._throttle.is_refused_outright(self._settings.max_attempts):
                error = ModelError(ErrorKind.USAGE_LIMIT, "usage_limit", str(error))
        if error.kind in _ACCOUNT_WIDE:
            self._outages[model] = clock.now() + _OUTAGE, error
            self._throttle.start_over()
        return error

    async def _in_its_dialect(self, call: Call) -> Reply:
        model = call.model
        path = self._settings.home / "dialects" / f"{digest(self.account, model)}.json"
        if model not in self._proven:
            self._proven[model] = self._endpoint.dialect.or_remembered(path)
        tried = [self._dialects.get(model, self._proven[model])]
        while True:
            dialect = tried[-1]
            response = await self._post(call, dialect)
            try:
                reply = _read(response)
                break
            except ModelError as error:
                if error.reason != "request_rejected":
                    raise
                untried = [each for each in dialect.after(response.text) if each not in tried]
                if not untried:
                    self._dialects[model] = self._proven[model]  # The wording was not the cause.
                    raise
                tried.append(untried[0])
                self._dialects[model] = untried[0]
        if dialect != self._proven[model]:
            self._proven[model] = self._dialects[model] = dialect
            dialect.remember(path)
        return reply

    async def _post(self, call: Call, dialect: Dialect) -> httpx2.Response:
        body = dialect.request(call.model, call.prompt, call.max_tokens, self._settings.extra_body)
        try:
            # The raw response, since the typed one hides what compatible providers get wrong.
            return await self._openai.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            if isinstance(cause, ReplyTooLarge):
                raise cause from None
            if isinstance(cause, DeadlineExceeded):
                seconds = self._settings.call_seconds
                message = f"The provider gave no answer in {seconds:g} s (BACKLINE_CALL_SECONDS)."
                raise ModelError(
                    ErrorKind.TRANSIENT, "timeout", message, maybe_billed=True
                ) from None
            host = urlsplit(str(self._openai.base_url)).netloc.rpartition("@")[2]
            raise ModelError(
                ErrorKind.TRANSIENT,
                "connection_failed",
                f"The connection to {host} failed: {cause or type(cause).__name__}. "
                "Check the network and OPENAI_BASE_URL.",
                maybe_billed=not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout),
            ) from None


def _read(response: httpx2.Response) -> Reply:
    if response.is_success:
        return read_reply(response.headers, response.content)
    raise classify(response.status_code, response.headers, json_or_text(response.text))
