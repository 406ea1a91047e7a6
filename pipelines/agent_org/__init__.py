"""Coding tasks: a Planner, a Coder and a Validator, and tests that decide what is done."""
