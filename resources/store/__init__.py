"""The database: the authority on every item, its state and its history."""
