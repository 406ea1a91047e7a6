import unittest

from intervals import merge


class Existing(unittest.TestCase):
    def test_touching(self):
        self.assertEqual(merge([(1, 2), (2, 4), (6, 7)]), [(1, 4), (6, 7)])
