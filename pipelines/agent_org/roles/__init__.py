"""The Planner, the Coder and the Validator."""
