import unittest

from bills import split


class Hidden(unittest.TestCase):
    def test_shares(self):
        for cents in (100, 101, 2, 0, -100, -1, 10**18 + 1):
            for people in (1, 3, 7):
                shares = split(cents, people)
                self.assertEqual((len(shares), sum(shares)), (people, cents))
                self.assertLessEqual(max(shares) - min(shares), 1)
