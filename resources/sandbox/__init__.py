"""Running a project's commands where they can neither read secrets nor do harm."""

from resources.sandbox.bubblewrap import why_unavailable
from resources.sandbox.process import Ran
from resources.sandbox.project import Project
from resources.sandbox.runner import Sandbox

__all__ = ["Project", "Ran", "Sandbox", "why_unavailable"]
