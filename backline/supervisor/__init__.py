"""The supervisor: a process outside Dagster that holds the public port and deploys releases."""
