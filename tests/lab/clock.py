"""A clock that a test can move, in place of waiting."""

import time


class Clock:
    def __init__(self):
        self._ahead, self._stopped_at = 0, None

    def __call__(self):
        return (self._stopped_at or time.time()) + self._ahead

    def stop(self):
        """From now on only `advance` moves it, so that no deadline passes because the machine is slow."""
        self._stopped_at = time.time()

    def advance(self, seconds):
        self._ahead += seconds
