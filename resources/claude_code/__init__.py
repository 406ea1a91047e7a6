"""The user's own Claude Code CLI, started headless."""
