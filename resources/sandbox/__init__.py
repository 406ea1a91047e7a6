"""Running a project's commands where they can neither read secrets nor do harm."""

from resources.sandbox.bubblewrap import why_unavailable
from resources.sandbox.process import CommandResult
from resources.sandbox.project import Project
from resources.sandbox.runner import Sandbox

__all__ = ["CommandResult", "Project", "Sandbox", "why_unavailable"]
