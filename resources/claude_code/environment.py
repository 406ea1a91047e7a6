"""Choose Claude Code's variables, so that an address and its key go together or not at all."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from resources.system.managed_process import environment_without_secrets

_PLAN_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_GATEWAY_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")
_FOR_A_GATEWAY = (*_GATEWAY_KEYS, "ANTHROPIC_CUSTOM_HEADERS")
# The variable that selects each cloud, and the prefixes of its credentials.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_",),
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": ("AWS_", "ANTHROPIC_AWS_"),
    "CLAUDE_CODE_USE_VERTEX": ("GOOGLE_", "CLOUDSDK_"),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_", "ANTHROPIC_FOUNDRY_"),
}
# A client certificate's key, and settings that are only named like secrets.
_ALWAYS = ("CLAUDE_CODE_CLIENT_KEY", "CLAUDE_CODE_MAX_", "MAX_THINKING_TOKENS")
_WITHHELD = (
    *_FOR_A_GATEWAY,
    "CLAUDECODE",  # It refuses to start inside another Claude Code.
    "CLAUDE_CODE_RETRY_WATCHDOG",  # It would wait out a limit itself, holding a worker for days.
    "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB",  # It turns auto mode off, and leaves empty files in HOME.
    "CLAUDE_PROJECT_DIR",  # It marks a hook.
    "BACKLINE_",
    "DAGSTER_",
    "OPENAI_",
)


def environment() -> dict[str, str]:
    """Return this process's variables, with no secret but those of the chosen provider.

    Without a gateway, ANTHROPIC_API_KEY is dropped: it would bill the API instead of the plan.
    """
    chosen = {**os.environ, **_user_variables()}
    passed = [*_ALWAYS]
    for switch, prefixes in _CLOUDS.items():
        if chosen.get(switch, "").lower() in ("1", "true", "yes", "on"):
            passed += prefixes
    if has_gateway := _has_gateway(chosen):
        passed += _FOR_A_GATEWAY
    if not (has_gateway and any(map(chosen.get, _GATEWAY_KEYS))):
        passed.append(_PLAN_TOKEN)
    inherited = environment_without_secrets()
    kept = {name: value for name, value in inherited.items() if not name.startswith(_WITHHELD)}
    return kept | {name: os.environ[name] for name in os.environ if name.startswith((*passed,))}


def config_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()


def _has_gateway(variables: Mapping[str, str]) -> bool:
    return any(
        address and urlsplit(address).hostname != "api.anthropic.com"
        for name, address in variables.items()
        if name.startswith("ANTHROPIC_") and name.endswith("_BASE_URL")
    )


def _user_variables() -> dict[str, str]:
    """Return the `env` of the user's Claude Code settings, where an address may be set too."""
    try:
        found = json.loads((config_folder() / "settings.json").read_bytes())["env"]
        return {name: str(value) for name, value in found.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
