"""The Dagster side of the core: resources, ops, command jobs and run tags."""
