"""Ways in: the command line, the console, the supervisor and the Dagster definitions."""
