"""The server's process: fetch the weights, load them, and serve until it is stopped.

The model's name is its argument. The key comes on standard input, where `ps` does not show it.
"""

import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil
import xllamacpp

from resources.llm.local.names import HubFile, ServerStatus, weights_of
from resources.system.interrupts import accept_stop_requests

# Room for the longest request, a summary, and its reply.
CONTEXT_TOKENS = 16_384
_PROMPT_CACHE_MIB = 1024
_ERRORS_ONLY = 1


def main(name: str) -> None:
    key = sys.stdin.readline().strip()
    report = _take_standard_output()
    weights = weights_of(name)
    if isinstance(weights, HubFile):
        try:
            weights = _fetch(weights, report)
        except Exception as error:  # The hub's client lets those of its transports through.
            report(ServerStatus(kind="download_failed", text=str(error) or type(error).__name__))
            return
    server = xllamacpp.Server(_parameters(weights, key))
    report(ServerStatus(kind="ready", text=server.listening_address))
    # llama.cpp's own handler would wait for the reply that it is writing.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    while True:
        time.sleep(1)


def _take_standard_output() -> Callable[[ServerStatus], None]:
    """Reserve standard output for status messages, sending library output to standard error."""
    pipe = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    return lambda report: print(report.model_dump_json(), file=pipe, flush=True)


def _fetch(weights: HubFile, report: Callable[[ServerStatus], None]) -> Path:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(*weights)
    if isinstance(cached, str):
        return Path(cached)
    size = hub.get_hf_file_metadata(hub.hf_hub_url(*weights)).size or 0
    amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
    notice = f"Downloading {weights.file} ({amount}) to {hub.constants.HF_HUB_CACHE}, once."
    report(ServerStatus(kind="notice", text=notice))
    # As an exception, a stop lets the hub's client delete the part that it has.
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    accept_stop_requests()
    try:
        return Path(hub.hf_hub_download(*weights))
    finally:
        signal.signal(signal.SIGTERM, before)


def _parameters(weights: Path, key: str) -> "xllamacpp.CommonParams":
    parameters = xllamacpp.CommonParams()
    parameters.model.path = str(weights)
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = 0
    parameters.api_keys = [key]
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.verbosity = _ERRORS_ONLY
    parameters.n_ctx = CONTEXT_TOKENS
    # One slot reads a song once, since all its lines begin with the same messages.
    parameters.n_parallel = 1
    parameters.cache_ram_mib = _PROMPT_CACHE_MIB
    # On a CPU, thinking takes minutes for each line.
    parameters.enable_reasoning = 0
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = _threads()
    return parameters


def _threads() -> int:
    """Return one thread per physical core, because llama.cpp's threads spin while they wait."""
    cores = psutil.cpu_count(logical=False) or 1
    if sys.platform == "linux":
        cores = min(cores, len(os.sched_getaffinity(0)))
    return cores


if __name__ == "__main__":
    main(sys.argv[1])
