"""Ways in: the command line, the Dagster definitions and the database migrations."""
