import csv
import io
import unittest

from contacts import export


class Hidden(unittest.TestCase):
    def test_round_trip(self):
        rows = [["a,b", 'say "hi"'], ["two\nlines", " c "], ["\r", ""], [""]]
        self.assertEqual(list(csv.reader(io.StringIO(export(rows), newline=""))), rows)
