DEFAULTS = {"debug": False, "db": {"port": 5432, "pool": {"min": 1, "max": 5}}, "hosts": ["a"]}


def load(overrides):
    return {**DEFAULTS, **overrides}
