"""Upkeep: log retention, the report, notifications and health checks."""
