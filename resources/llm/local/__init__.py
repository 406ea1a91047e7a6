"""A model that runs on this computer, behind an embedded llama.cpp server."""
