"""Run the user's Claude Code CLI in headless mode."""
