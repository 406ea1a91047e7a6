import unittest

from durations import parse_duration


class Hidden(unittest.TestCase):
    def test_several_units(self):
        self.assertEqual(parse_duration("1h30m"), 5400)
        self.assertEqual(parse_duration("1h2m3s"), 3723)
        self.assertEqual(parse_duration("1h5s"), 3605)
        self.assertEqual(parse_duration("0s"), 0)

    def test_bad_text(self):
        for text in ("", "5s2m", "1m1m", "12", "h", "1d", "1h30", "1m\n"):
            with self.subTest(text), self.assertRaises(ValueError):
                parse_duration(text)
