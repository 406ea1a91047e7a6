"""A complete kind, as an example: a model writes a haiku about a topic."""
