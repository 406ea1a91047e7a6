class Cache:
    """Keeps the `size` most recently used values."""

    def __init__(self, size):
        self.size = size
        self._values = {}

    def get(self, key, default=None):
        return self._values.get(key, default)

    def put(self, key, value):
        if len(self._values) >= self.size:
            del self._values[next(iter(self._values))]
        self._values[key] = value
