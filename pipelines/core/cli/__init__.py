"""What the commands of every kind share: flags, printing and running in the foreground."""
