import unittest

from settings import load


class Existing(unittest.TestCase):
    def test_top_level(self):
        self.assertTrue(load({"debug": True})["debug"])
