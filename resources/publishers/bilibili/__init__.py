"""Publish to Bilibili through its unofficial web API, without ever posting twice."""

from resources.publishers.bilibili.publisher import Bilibili

__all__ = ["Bilibili"]
