"""Dagster schedules: the daily duties."""
