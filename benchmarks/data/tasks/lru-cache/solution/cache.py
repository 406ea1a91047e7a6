class Cache:
    """Keeps the `size` most recently used values."""

    def __init__(self, size):
        self.size = size
        self._values = {}

    def get(self, key, default=None):
        if key in self._values:
            self.put(key, self._values[key])
        return self._values.get(key, default)

    def put(self, key, value):
        self._values.pop(key, None)
        self._values[key] = value
        if len(self._values) > self.size:
            del self._values[next(iter(self._values))]
