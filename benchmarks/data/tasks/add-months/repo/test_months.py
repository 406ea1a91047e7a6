import unittest
from datetime import date

from months import add_months


class Existing(unittest.TestCase):
    def test_plain(self):
        self.assertEqual(add_months(date(2024, 1, 15), 2), date(2024, 3, 15))
