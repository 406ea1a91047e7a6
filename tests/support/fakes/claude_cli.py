"""An imitation of Claude Code's headless mode, written from its documentation. It calls no model.

    cli = ClaudeCli(tmp_path / "cli")
    monkeypatch.setenv("BACKLINE_CLAUDE_COMMAND", cli.command)
    cli.script("Plan", limit("session"), answer({"steps": []}, files={"a.py": "x = 1"}))

Each start takes the next outcome queued under its schema's title. Every outcome takes `files` (text
by path, None deletes), `usd`, `tokens` (prompt and completion), and `denials`: a count, or a string
of actions in order, `d` denied and `a` allowed. This file is also the program that is started.
"""

import argparse
import fcntl
import json
import os
import shlex
import signal
import sys
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_LIMITS = {
    "session": ("five_hour", "session"),
    "weekly": ("seven_day", "weekly"),
    "opus": ("seven_day_opus", "Opus"),
    "sonnet": ("seven_day_sonnet", "Sonnet"),
}
_MODES = ("default", "acceptEdits", "plan", "auto", "dontAsk", "bypassPermissions")
_DENIED = "Permission for this action was denied by the Claude Code auto mode classifier"


def answer(value, **work):
    """Finish with this structured output. None gives none."""
    return {"end": "answer", "value": value, **work}


def limit(kind, resets_in=3600, **work):
    """Hit the session, weekly, opus or sonnet limit, which ends in `resets_in` seconds."""
    event, word = _LIMITS[kind]
    return fail(f"You've hit your {word} limit", 429, "rate_limit", **work) | {
        "rejected": {"rateLimitType": event, "resets_in": resets_in}
    }


def fail(text, status=None, error=None, **work):
    """An API error, which by default came before anything was used."""
    failure = {"text": text, "status": status, "error": error}
    return {"end": "fail", **failure, "usd": 0, "tokens": (0, 0), **work}


def end_with(subtype, **work):
    """A result such as `error_max_turns`."""
    return {"end": "subtype", "subtype": subtype, **work}


def denied(times, **work):
    """Have actions denied, and continue until interrupted."""
    return hang(denials=times, **work)


def hang(*, deaf=False, **work):
    """Work until interrupted. A `deaf` process ignores SIGINT."""
    return {"end": "hang", "deaf": deaf, **work}


def crash(stderr="Segmentation fault", **work):
    return {"end": "crash", "stderr": stderr, **work}


@dataclass(frozen=True)
class Call:
    argv: list
    cwd: str
    env: dict
    prompt: str
    title: str
    session: str
    pid: int

    def flag(self, name):
        """The value of `--name`, or None."""
        return getattr(_parser().parse_args(self.argv), name.replace("-", "_"))


class ClaudeCli:
    def __init__(self, folder, version="2.1.358"):
        self._folder = Path(folder).absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        state = {"version": version, "queues": {}, "always": {}, "sessions": {}, "calls": []}
        (self._folder / "state.json").write_text(json.dumps(state))
        program = self._folder / "claude-imitation"
        start = shlex.join([sys.executable, "-I", "-S", __file__, str(self._folder)])
        program.write_text(f'#!/bin/sh\nexec {start} "$@"\n')
        program.chmod(0o755)
        self.command = str(program)

    def script(self, title, *outcomes):
        with _state(self._folder) as state:
            state["queues"].setdefault(title, []).extend(outcomes)

    def always(self, title, outcome):
        """What happens once the title's queue is empty."""
        with _state(self._folder) as state:
            state["always"][title] = outcome

    def forget_sessions(self):
        with _state(self._folder) as state:
            state["sessions"].clear()

    @property
    def calls(self):
        state = json.loads((self._folder / "state.json").read_text())
        return [Call(**call) for call in state["calls"]]


@contextmanager
def _state(folder):
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        state = json.loads((folder / "state.json").read_text())
        yield state
        (folder / "new.json").write_text(json.dumps(state))
        (folder / "new.json").replace(folder / "state.json")


class _Parser(argparse.ArgumentParser):
    def error(self, message):
        sys.exit(f"error: unknown option or bad value: {message}")


def _parser():
    parser = _Parser(allow_abbrev=False, add_help=False)
    parser.add_argument("-p", action="store_true", required=True)
    parser.add_argument("--verbose", action="store_true", required=True)
    parser.add_argument("--output-format", choices=["stream-json"], required=True)
    parser.add_argument("--json-schema", type=json.loads, required=True)
    parser.add_argument("--permission-mode", choices=_MODES, default="default")
    session = parser.add_mutually_exclusive_group(required=True)
    session.add_argument("--session-id", type=lambda text: str(uuid.UUID(text)))
    session.add_argument("--resume")
    parser.add_argument("--settings", type=json.loads)
    parser.add_argument("--strict-mcp-config", action="store_true")
    parser.add_argument("--max-budget-usd", type=float)
    parser.add_argument("--max-turns", type=int)
    for name in ("model", "setting-sources", "tools", "disallowedTools"):
        parser.add_argument(f"--{name}")
    return parser


class _Run:
    def __init__(self, folder, argv):
        self.folder, self.flags = folder, _parser().parse_args(argv)
        self.session = self.flags.resume or self.flags.session_id
        self.denials = []
        title, prompt = self.flags.json_schema.get("title"), sys.stdin.buffer.read().decode()
        call = Call(
            argv, str(Path.cwd()), dict(os.environ), prompt, title, self.session, os.getpid()
        )
        with _state(folder) as state:
            state["calls"].append(vars(call))
            self.version = state["version"]
            refusal = self._refusal(state, prompt)
            if not refusal:
                state["sessions"].setdefault(self.session, [0, 0, 0])
                queue = state["queues"].get(title)
                outcome = queue.pop(0) if queue else state["always"].get(title)
        if refusal or not outcome:
            sys.exit(refusal or f"The imitation has no outcome for {title}.")
        self.outcome = {"usd": 0.01, "tokens": (100, 20), "files": {}, "denials": 0, **outcome}

    def _refusal(self, state, prompt):
        if "CLAUDECODE" in os.environ:
            return "Error: Claude Code cannot be launched inside another Claude Code session."
        if not prompt.strip():
            return "Error: Input must be provided through stdin or as a prompt argument."
        if self.flags.max_budget_usd is not None and self.flags.max_budget_usd <= 0:
            return "error: option '--max-budget-usd' argument is invalid."
        if self.flags.resume and self.session not in state["sessions"]:
            return f"No conversation found with session ID: {self.session}"
        if self.flags.session_id in state["sessions"]:
            return f"Error: Session ID {self.session} is already in use."
        return None

    def say(self, type, **fields):
        print(json.dumps({"type": type, "session_id": self.session, **fields}), flush=True)

    def work(self):
        outcome, flags = self.outcome, self.flags
        mode = "default" if "haiku" in (flags.model or "") else flags.permission_mode
        self.say("system", subtype="init", claude_code_version=self.version, permissionMode=mode)
        healthy = {"status": "allowed", "overageStatus": "rejected"}
        self.say("rate_limit_event", rate_limit_info=healthy)
        if outcome["files"] and flags.tools == "":
            sys.exit("The imitation cannot write files without tools.")
        for name, text in outcome["files"].items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).unlink() if text is None else Path(name).write_text(text)
        with _state(self.folder) as state:
            used, earlier = [*outcome["tokens"], outcome["usd"]], state["sessions"][self.session]
            total = state["sessions"][self.session] = [*map(sum, zip(used, earlier, strict=True))]
        carries = tuple(map(int, self.version.split("."))) >= (2, 1, 277)
        self.totals = total if carries else used
        usage = {"input_tokens": used[0], "output_tokens": used[1]}
        for block in ({"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "On it."}):
            self.say("assistant", message={"id": "msg_1", "content": [block], "usage": usage})
        actions = outcome["denials"]
        for number, action in enumerate("d" * actions if isinstance(actions, int) else actions):
            self._act(f"toolu_{number}", {"command": f"git push remote{number}"}, action == "d")

    def _act(self, use, given, is_denied):
        block = {"type": "tool_use", "id": use, "name": "Bash", "input": given}
        self.say("assistant", message={"id": f"msg_{use}", "content": [block]})
        if is_denied:
            action = {"tool_name": "Bash", "tool_use_id": use}
            self.denials.append({**action, "tool_input": given})
            why = {"decision_reason_type": "classifier", "message": _DENIED}
            self.say("system", subtype="permission_denied", **action, **why)
        text = _DENIED if is_denied else "notes.txt: You've hit your weekly limit"
        block = {"type": "tool_result", "tool_use_id": use, "content": text, "is_error": is_denied}
        self.say("user", message={"content": [block]})

    def end(self):
        outcome, cap = self.outcome, self.flags.max_budget_usd
        if cap is not None and outcome["usd"] > cap:
            self.result("error_max_budget_usd", errors=["Reached the maximum budget"])
        if outcome["end"] == "answer":
            given = {} if outcome["value"] is None else {"structured_output": outcome["value"]}
            self.result("success", is_error=False, result="Done.", **given)
        if outcome["end"] == "subtype":
            self.result(outcome["subtype"], errors=[])
        if outcome["end"] == "crash":
            sys.exit(outcome["stderr"])
        if outcome["end"] == "fail":
            if rejected := outcome.get("rejected"):
                at = int(time.time() + rejected.pop("resets_in"))
                info = {"status": "rejected", "resetsAt": at, **rejected}
                self.say("rate_limit_event", rate_limit_info=info)
            text = {"type": "text", "text": outcome["text"]}
            self.say("assistant", message={"content": [text]}, error=outcome["error"])
            self.result("success", result=outcome["text"], api_error_status=outcome["status"])
        signal.sigwait({signal.SIGINT})
        if outcome["deaf"]:
            time.sleep(3600)
        self.result("error_during_execution", errors=[], terminal_reason="aborted_streaming")

    def result(self, subtype, is_error=True, **fields):
        prompt, completion, usd = self.totals
        by_model = {"inputTokens": prompt, "outputTokens": completion, "costUSD": usd}
        self.say(
            "result",
            subtype=subtype,
            is_error=is_error,
            duration_ms=1,
            duration_api_ms=1,
            num_turns=1,
            total_cost_usd=usd,
            modelUsage={self.flags.model or "opus": by_model},
            permission_denials=self.denials,
            **fields,
        )
        sys.exit(int(is_error))


if __name__ == "__main__":
    # Held until the outcome waits for it, so an early interrupt ends like a late one.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    run = _Run(Path(sys.argv[1]), sys.argv[2:])
    run.work()
    run.end()
