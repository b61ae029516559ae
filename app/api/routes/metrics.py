"""Prometheus metrics. All come from the database, so every replica gives the same."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from app.api.access.auth import AnyCaller, require
from app.api.state import bridge_of
from app.jobs import schedule
from app.store import Connection, entities, events, totals
from app.store.buffer import buffer, holds
from app.store.engine.clock import now
from app.telemetry import meter

router = APIRouter(tags=["Operations"])


@dataclass
class _Collected(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request, caller: AnyCaller) -> Response:
    require(caller, "read", unconfined=True)
    bridge = bridge_of(request)

    def render(connection: Connection) -> bytes:
        return generate_latest(_Collected([*_gauges(connection, bridge.systems), *_totals(totals.read(connection))]))

    return Response(await bridge.database.read(render), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _gauges(connection: Connection, systems: Iterable[str]) -> list[Metric]:
    by_state = ["system", "entity", "state"]
    depth = GaugeMetricFamily("bridge_buffer_records", "Records that are not delivered yet.", labels=by_state)
    age = GaugeMetricFamily("bridge_buffer_oldest_seconds", "Age of the oldest buffered record.", labels=by_state)
    mapped = GaugeMetricFamily("bridge_mapped_rows", "Keys with a live row in Meadow.", labels=["system", "entity"])
    paused = GaugeMetricFamily("bridge_auto_run_paused", "1 from a cancel until the next run.", labels=["system"])
    rejected = GaugeMetricFamily("bridge_rejected_events", "Events that could not be mapped.", labels=["system"])
    held = GaugeMetricFamily("bridge_held_records", "Records that need consent.", labels=["system", "entity", "code"])
    for system in systems:
        rejected.add_metric([system], events.count(connection, system))
        paused.add_metric([system], schedule.is_paused(schedule.deliveries(connection, system)))
        for entity in entities.of_system(connection, system):
            mapped.add_metric([system, entity.name], entity.mapped)
            for code, count in holds.counts(connection, entity).items():
                held.add_metric([system, entity.name, code], count)
            oldest, at = buffer.oldest_by_state(connection, entity), now(connection)
            for state in buffer.STATES:
                depth.add_metric([system, entity.name, state], getattr(entity, state))
                age.add_metric([system, entity.name, state], at - oldest.get(state, at))
    return [depth, age, held, mapped, paused, rejected]


def _totals(stored: dict[meter.Series, float]) -> Iterator[Metric]:
    for metric in meter.METRICS:
        label_sets = (
            sorted({series.labels for series in stored if series.name == metric.name}) if metric.labels else [()]
        )

        def value(labels: tuple[str, ...], part: str, name: str = metric.name) -> float:
            return stored.get(meter.Series(name, labels, part), 0)

        if metric.buckets:
            histogram = HistogramMetricFamily(metric.name, metric.description, labels=metric.labels)
            bounds = [*map(str, metric.buckets), "+Inf"]
            for labels in label_sets:
                counts = accumulate(value(labels, bound) for bound in bounds)
                histogram.add_metric(labels, list(zip(bounds, counts, strict=True)), value(labels, "sum"))
            yield histogram
        else:
            counter = CounterMetricFamily(metric.name, metric.description, labels=metric.labels)
            for labels in label_sets:
                counter.add_metric(labels, value(labels, ""))
            yield counter
