"""What the work is: one folder per pipeline."""
