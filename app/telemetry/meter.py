"""Measurements as increments, which every process adds to one set of totals in the database."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple


class Series(NamedTuple):
    """`part` is empty for a counter; for a histogram it is "sum" or the upper bound of one bucket."""

    name: str
    labels: tuple[str, ...]
    part: str


Increments = list[tuple[Series, float]]


@dataclass(frozen=True)
class Metric:
    name: str
    description: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()

    def counted(self, *labels: str, amount: float = 1) -> Increments:
        return [(Series(self.name, labels, ""), amount)]

    def observed(self, seconds: float, *labels: str) -> Increments:
        bound = next((str(bound) for bound in self.buckets if seconds <= bound), "+Inf")
        return [(Series(self.name, labels, bound), 1), (Series(self.name, labels, "sum"), seconds)]


OUTCOMES = Metric("bridge_records", "Records by their outcome, in ended runs.", ("system", "entity", "outcome"))
RUN_SECONDS = Metric("bridge_run_duration_seconds", "Ended runs.", ("system", "kind", "state"), (1, 10, 60, 600, 3600))
MEADOW_SECONDS = Metric(
    "bridge_meadow_request_seconds", "Requests to Meadow.", ("method",), (0.01, 0.05, 0.25, 1, 5, 30)
)
MEADOW_RETRIES = Metric("bridge_meadow_retries", "Requests to Meadow that were tried again.")
EVENTS = Metric("bridge_events", "Events that were mapped, ignored or rejected.", ("system", "outcome"))
METRICS = (OUTCOMES, EVENTS, RUN_SECONDS, MEADOW_SECONDS, MEADOW_RETRIES)


class Meter:
    """A meter holds the increments that this process has yet to store. Only the event loop touches it."""

    def __init__(self) -> None:
        self._unsaved: defaultdict[Series, float] = defaultdict(float)

    def add(self, increments: Increments) -> None:
        for series, amount in increments:
            self._unsaved[series] += amount

    def take(self) -> Increments:
        taken = list(self._unsaved.items())
        self._unsaved.clear()
        return taken
