"""Each run's log file, and the record that outlives it."""
