import unittest

from cache import Cache


class Hidden(unittest.TestCase):
    def test_reading_is_use(self):
        cache = Cache(2)
        cache.put("a", None)
        cache.put("b", 2)
        cache.get("a")
        cache.put("c", 3)
        self.assertEqual((cache.get("a", 0), cache.get("b", 0)), (None, 0))

    def test_rewriting_evicts_nothing(self):
        cache = Cache(2)
        for key in "abb":
            cache.put(key, key)
        self.assertEqual(cache.get("a"), "a")

    def test_writing_is_use(self):
        cache = Cache(2)
        for key in "abac":
            cache.put(key, key)
        self.assertEqual((cache.get("a"), cache.get("b")), ("a", None))
