import unittest

from shipping import letter_price, parcel_price


class Existing(unittest.TestCase):
    def test_prices(self):
        self.assertEqual((letter_price(60), parcel_price(1500)), (160, 700))
