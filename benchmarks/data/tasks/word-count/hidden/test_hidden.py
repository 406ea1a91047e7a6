import unittest

from words import main


class Hidden(unittest.TestCase):
    def test_top(self):
        self.assertEqual(main(["c b a c", "--top", "2"]), ["c 2", "a 1"])
        self.assertEqual(main(["a", "--top", "0"]), [])

    def test_ties(self):
        self.assertEqual(main(["b a"]), ["a 1", "b 1"])

    def test_negative(self):
        with self.assertRaises(SystemExit) as raised:
            main(["a", "--top", "-1"])
        self.assertEqual(raised.exception.code, 2)
