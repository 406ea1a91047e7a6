import unittest

from settings import load


class Hidden(unittest.TestCase):
    def test_any_depth(self):
        db = load({"db": {"pool": {"max": 9}}})["db"]
        self.assertEqual(db, {"port": 5432, "pool": {"min": 1, "max": 9}})

    def test_other_types_replace(self):
        self.assertIsNone(load({"db": None})["db"])
        self.assertEqual(load({"debug": {"sql": 1}})["debug"], {"sql": 1})

    def test_defaults_are_safe(self):
        first = load({})
        first["hosts"].append("b")
        first["db"]["pool"]["min"] = 0
        self.assertEqual((load({})["hosts"], load({})["db"]["pool"]["min"]), (["a"], 1))
