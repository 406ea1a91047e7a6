import unittest

from cache import Cache


class Existing(unittest.TestCase):
    def test_oldest_goes(self):
        cache = Cache(1)
        cache.put("a", 1)
        cache.put("b", 2)
        self.assertEqual((cache.get("a"), cache.get("b")), (None, 2))
