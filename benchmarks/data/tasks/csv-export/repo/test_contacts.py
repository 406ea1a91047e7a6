import unittest

from contacts import export


class Existing(unittest.TestCase):
    def test_plain(self):
        self.assertEqual(export([["a", "b"], ["c", "d"]]), "a,b\nc,d\n")
