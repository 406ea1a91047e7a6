"""Upload a video's cover, and its files in parallel chunks, resuming an interrupted upload."""

import asyncio
import base64
import hashlib
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from resources.backoff import backoff
from resources.errors import WorkError
from resources.frozen import Frozen
from resources.publishers.bilibili.api import Api, Declined, Unclear, json_object
from resources.publishers.bilibili.ledger import Ledger, Transfer, Uploaded, UploadToken
from resources.publishers.bilibili.metadata import wrong_setting
from resources.publishers.publisher import Publication
from resources.reply_limits import oversized_field

_SAMPLES = 16
_SAMPLE_BYTES = 2**16
_PROFILE = "ugcupos/bup"
_MAX_SENDERS = 4
_ATTEMPTS = 5
_MAX_STALLS = 3
_MAX_CHUNKS = 100_000
_PIECE_BYTES = 2**18


class _UploadRefused(WorkError):
    """The upload host no longer knows this upload, or will not accept it."""


class _Interrupted(WorkError):
    """The upload host does not answer for now."""


class Upload:
    """One file's upload. `key` is the file's fingerprint; `advance` is a progress callback."""

    def __init__(self, api: Api, ledger: Ledger, path: Path, key: str, first_wait: float) -> None:
        self._api = api
        self._ledger = ledger
        self._path = path
        self._key = key
        self._first_wait = first_wait
        self._size = path.stat().st_size
        # The site has no use for the file's own name, which may hold anything.
        self._name = f"{key[:16]}{path.suffix}"

    def run(self, advance: Callable[[float], None]) -> None:
        entries = self._ledger.entries
        if not entries.transfer or entries.transfer.key != self._key:
            entries.transfer = self._begin()
            self._ledger.save()
        transfer, arrived = entries.transfer, len(entries.transfer.arrived)
        try:
            self._send(transfer, advance)
        except _UploadRefused:
            entries.transfer = None
            self._ledger.save()
            raise
        except _Interrupted:
            # An upload is tied to one host, and a new one may be given a host that works.
            transfer.stalls = transfer.stalls + 1 if len(transfer.arrived) == arrived else 0
            entries.transfer = transfer if transfer.stalls < _MAX_STALLS else None
            self._ledger.save()
            raise
        filename = PurePosixPath(transfer.ticket.upos_uri).stem
        entries.uploads[self._key] = Uploaded(filename=filename, cid=transfer.ticket.biz_id)
        entries.transfer = None
        self._ledger.done("part")

    def _begin(self) -> Transfer:
        url = f"{self._api.member}/preupload"
        ticket = self._api.get(
            UploadToken, url, name=self._name, size=self._size, r="upos", profile=_PROFILE
        )
        opening = self._request(ticket, "POST", {"uploads": "", "output": "json"})
        upload_id = str(self._api.connection.run(opening).get("upload_id") or "")
        if not upload_id or oversized_field(upload_id):
            raise Unclear("The upload host did not open the upload.")
        if ticket.chunk_size * _MAX_CHUNKS < self._size:
            raise Unclear(f"The upload host asks for more than {_MAX_CHUNKS:,} chunks.")
        return Transfer(key=self._key, ticket=ticket, upload_id=upload_id)

    def _send(self, transfer: Transfer, advance: Callable[[float], None]) -> None:
        ticket, connection = transfer.ticket, self._api.connection
        count = -(-self._size // ticket.chunk_size)
        saved = len(transfer.arrived)

        def checkpoint() -> None:
            nonlocal saved
            advance(len(transfer.arrived) / count)
            if len(transfer.arrived) > saved:
                saved = len(transfer.arrived)
                self._ledger.save()

        try:
            connection.run(self._send_chunks(transfer, count), checkpoint)
        finally:
            checkpoint()
        query = {
            "name": self._name,
            "uploadId": transfer.upload_id,
            "biz_id": ticket.biz_id,
            "profile": _PROFILE,
            "output": "json",
        }
        parts = [{"partNumber": index + 1, "eTag": "etag"} for index in range(count)]
        closing = self._request(ticket, "POST", query, lambda: {"json": {"parts": parts}})
        if connection.run(closing).get("OK") != 1:
            raise self._refused("did not put the chunks together")

    async def _send_chunks(self, transfer: Transfer, count: int) -> None:
        missing = iter(sorted(set(range(count)) - set(transfer.arrived)))
        senders = max(1, min(transfer.ticket.threads, _MAX_SENDERS))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(senders):
                    group.create_task(self._send_each(transfer, missing, count))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _send_each(self, transfer: Transfer, missing: Iterator[int], count: int) -> None:
        for index in missing:
            await self._send_chunk(transfer, index, count)
            transfer.arrived.append(index)

    async def _send_chunk(self, transfer: Transfer, index: int, count: int) -> None:
        start = index * transfer.ticket.chunk_size
        size = min(transfer.ticket.chunk_size, self._size - start)
        query = {
            "uploadId": transfer.upload_id,
            "partNumber": index + 1,
            "chunk": index,
            "chunks": count,
            "size": size,
            "start": start,
            "end": start + size,
            "total": self._size,
        }
        await self._request(
            transfer.ticket, "PUT", query, lambda: {"content": self._pieces(start, size)}, size
        )

    async def _pieces(self, start: int, size: int) -> AsyncIterator[bytes]:
        """Yield a chunk in small reads, so that memory use does not depend on the chunk size."""
        with self._path.open("rb") as file:
            file.seek(start)
            while size:
                if not (piece := file.read(min(size, _PIECE_BYTES))):
                    message = f"{self._path} changed during its upload."
                    raise WorkError("file_changed", message, retryable=True)
                size -= len(piece)
                yield piece

    async def _request(
        self,
        ticket: UploadToken,
        method: str,
        query: dict[str, Any],
        body: Callable[[], dict[str, Any]] = dict,
        size: int | None = None,
    ) -> dict[str, Any]:
        """Send a request with retries. This is safe: uploads alone never create a video."""
        url = f"{self._api.scheme}:{ticket.endpoint}/{ticket.upos_uri.removeprefix('upos://')}"
        headers = {"X-Upos-Auth": ticket.auth} | ({"Content-Length": str(size)} if size else {})
        for failures in range(_ATTEMPTS):
            if failures:
                await asyncio.sleep(backoff(failures, self._first_wait))
            try:
                reply = await self._api.connection.send(
                    method, url, headers, params=query, **body()
                )
            except (Declined, Unclear) as error:
                cause = str(error)
                continue
            if reply.is_success:
                return json_object(reply)
            if reply.status_code < 500 and reply.status_code not in (408, 429):
                raise self._refused(f"answered HTTP {reply.status_code}")
            cause = f"The upload host answered HTTP {reply.status_code}."
        message = f"The upload of {self._path.name} stopped. {cause}"
        raise _Interrupted("upload_interrupted", message, retryable=True, wait=30)

    def _refused(self, fault: str) -> _UploadRefused:
        message = f"The upload host {fault}, so {self._path.name} must be uploaded again."
        return _UploadRefused("upload_refused", message, retryable=True)


def keys_of(paths: Iterable[Path]) -> tuple[str, ...]:
    """Return a key per file. Equal files get different keys, as each part needs its own upload."""
    seen: Counter[str] = Counter()
    keys = []
    for fingerprint in map(_fingerprint, paths):
        seen[fingerprint] += 1
        keys.append(f"{fingerprint}-{seen[fingerprint]}")
    return tuple(keys)


def _fingerprint(path: Path) -> str:
    """Hash samples of the file. This runs after every pause, and a new cut changes them all."""
    if not path.is_file() or not (size := path.stat().st_size):
        raise WorkError("clip_missing", f"{path} is gone or empty. Cut the songs again.")
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for sample in range(_SAMPLES + 1):
            file.seek(max(size - _SAMPLE_BYTES, 0) * sample // _SAMPLES)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:32]


class _StoredCover(Frozen):
    url: str


def cover_key(own: Path) -> str:
    return hashlib.sha256(_read_jpeg(own)).hexdigest()


def upload_cover(api: Api, release: Publication, own: Path | None) -> str:
    """Upload the cover and return its URL. Repeating this has no visible effect."""
    jpeg = _read_jpeg(own) if own else _first_song_frame(api, release)
    cover = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
    return api.post_form(_StoredCover, f"{api.member}/x/vu/web/cover/up", cover=cover).url


def _read_jpeg(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if (start := file.read(2)) != b"\xff\xd8":
                raise wrong_setting("cover", f"{path} is not a JPEG")
            return start + file.read()
    except OSError as error:
        raise wrong_setting("cover", f"{path} cannot be read ({error.strerror})") from None


def _first_song_frame(api: Api, release: Publication) -> bytes:
    from resources.media import containers, tagging

    song = containers.probe(release.tracks[0].clip if release.tracks else release.songs_only)
    with tempfile.TemporaryDirectory() as scratch:
        out, middle_ms = Path(scratch, "cover.jpg"), (song.duration_ms or 0) // 2
        tagging.cover(song, middle_ms, out, lambda _: api.connection.report_progress())
        return out.read_bytes()
