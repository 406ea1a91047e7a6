"""What a task's commands run with, whichever agent works, and the check that its tests run."""
