"""Run a project's commands in a sandbox, without access to secrets or the user's files."""

from resources.sandbox.private_inputs import PrivateInputs
from resources.sandbox.process import CommandResult, why_unavailable
from resources.sandbox.project import Project
from resources.sandbox.runner import Sandbox

__all__ = ["CommandResult", "PrivateInputs", "Project", "Sandbox", "why_unavailable"]
