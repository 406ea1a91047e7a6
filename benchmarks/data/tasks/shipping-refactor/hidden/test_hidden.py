import unittest

import shipping


class Hidden(unittest.TestCase):
    def test_steps(self):
        self.assertEqual([shipping.steps(grams, 50) for grams in (1, 50, 51)], [1, 1, 2])

    def test_no_price_changes(self):
        self.assertEqual([shipping.letter_price(grams) for grams in (0, 50)], [0, 80])
        self.assertEqual([shipping.parcel_price(grams) for grams in (0, 1000)], [550, 550])
