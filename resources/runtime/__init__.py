"""How Backline runs on Dagster. The only place that touches Dagster's private API."""
