import json
import os

import pytest

from resources.claude_code.environment import environment

PLAN, KEY, TOKEN = "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"
AWS, AZURE = "AWS_SECRET_ACCESS_KEY", "ANTHROPIC_FOUNDRY_API_KEY"
GATEWAY = "http://127.0.0.1:9"
SECRETS = (PLAN, KEY, TOKEN, AWS, AZURE, "GOOGLE_API_KEY", "GH_TOKEN", "OPENAI_API_KEY")


@pytest.mark.parametrize("in_its_settings", [False, True])
@pytest.mark.parametrize(
    ("chosen", "passed"),
    [
        ({}, {PLAN}),
        ({"ANTHROPIC_BASE_URL": ""}, {PLAN}),
        ({"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}, {PLAN}),
        ({"ANTHROPIC_BASE_URL": GATEWAY}, {KEY, TOKEN}),
        ({"CLAUDE_CODE_USE_BEDROCK": "0"}, {PLAN}),
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, {PLAN, AWS}),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1"}, {PLAN, AZURE}),
        (
            {"CLAUDE_CODE_USE_VERTEX": "true", "ANTHROPIC_VERTEX_BASE_URL": GATEWAY},
            {KEY, TOKEN, "GOOGLE_API_KEY"},
        ),
    ],
)
def test_a_key_is_passed_only_with_its_address(
    tmp_path, monkeypatch, chosen, passed, in_its_settings
):
    variables = {**dict.fromkeys(SECRETS, "made-up"), "CLAUDE_CONFIG_DIR": str(tmp_path)}
    if in_its_settings:
        (tmp_path / "settings.json").write_text(json.dumps({"env": chosen}))
    monkeypatch.setattr(os, "environ", variables if in_its_settings else variables | chosen)

    assert environment().keys() & set(SECRETS) == passed


def test_its_settings_pass_except_those_that_break_a_headless_run(tmp_path, monkeypatch):
    kept = {"CLAUDE_CONFIG_DIR": str(tmp_path), "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "9000"}
    dropped = ("CLAUDECODE", "CLAUDE_CODE_RETRY_WATCHDOG", "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB")
    (tmp_path / "settings.json").write_text("{broken")
    monkeypatch.setattr(os, "environ", kept | dict.fromkeys(dropped, "1"))

    assert environment() == kept
