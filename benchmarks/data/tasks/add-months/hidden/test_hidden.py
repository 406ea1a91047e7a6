import unittest
from datetime import date

from months import add_months


class Hidden(unittest.TestCase):
    def test_short_months(self):
        self.assertEqual(add_months(date(2024, 1, 31), 1), date(2024, 2, 29))
        self.assertEqual(add_months(date(2100, 1, 31), 1), date(2100, 2, 28))

    def test_other_years(self):
        self.assertEqual(add_months(date(2024, 11, 30), 1), date(2024, 12, 30))
        self.assertEqual(add_months(date(2024, 1, 31), -2), date(2023, 11, 30))
        self.assertEqual(add_months(date(2024, 2, 29), 36), date(2027, 2, 28))
