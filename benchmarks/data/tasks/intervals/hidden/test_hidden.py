import unittest

from intervals import merge


class Hidden(unittest.TestCase):
    def test_nested(self):
        self.assertEqual(merge([(1, 10), (2, 3), (4, 12)]), [(1, 12)])

    def test_any_order(self):
        bookings = [(8, 9), (1, 5), (2, 3)]
        self.assertEqual(merge(bookings), [(1, 5), (8, 9)])
        self.assertEqual(bookings, [(8, 9), (1, 5), (2, 3)])
