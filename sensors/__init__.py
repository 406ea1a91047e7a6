"""Dagster sensors: what starts work without a person."""
