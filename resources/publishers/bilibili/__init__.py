"""Publishing to Bilibili through its unofficial web API, and never twice."""

from resources.publishers.bilibili.publisher import Bilibili

__all__ = ["Bilibili"]
