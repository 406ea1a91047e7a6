from copy import deepcopy

DEFAULTS = {"debug": False, "db": {"port": 5432, "pool": {"min": 1, "max": 5}}, "hosts": ["a"]}


def _merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def load(overrides):
    return _merged(deepcopy(DEFAULTS), overrides)
