import unittest

from words import main


class Existing(unittest.TestCase):
    def test_counts(self):
        self.assertEqual(main(["b A a"]), ["a 2", "b 1"])
