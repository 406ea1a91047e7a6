"""What all pipelines share: an item, the run that holds it, and the commands on it."""
