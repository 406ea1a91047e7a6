import unittest

from versions import needs_update, newest


class Hidden(unittest.TestCase):
    def test_numbers(self):
        self.assertEqual(newest(["1.9.0", "1.10.0"]), "1.10.0")

    def test_pre_releases(self):
        self.assertEqual(newest(["2.0.0-rc1", "2.0.0"]), "2.0.0")
        self.assertEqual(newest(["2.0.0-rc1", "1.99.0"]), "2.0.0-rc1")

    def test_the_other_comparison(self):
        self.assertTrue(needs_update("1.9.0", ["1.10.0"]))
        self.assertFalse(needs_update("1.10.0", ["1.9.0"]))
