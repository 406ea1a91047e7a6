import unittest

from versions import needs_update, newest


class Existing(unittest.TestCase):
    def test_newest(self):
        self.assertEqual(newest(["1.0.0", "1.2.0"]), "1.2.0")

    def test_up_to_date(self):
        self.assertFalse(needs_update("1.2.0", ["1.2.0"]))
