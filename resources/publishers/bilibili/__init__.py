"""Publish to Bilibili through its unofficial web API, without ever posting twice."""
