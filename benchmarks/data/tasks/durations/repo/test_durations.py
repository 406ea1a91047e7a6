import unittest

from durations import parse_duration


class Existing(unittest.TestCase):
    def test_one_unit(self):
        self.assertEqual(parse_duration("2h"), 7200)
