"""Which alerts are news. Each is reported when it begins, and again only as a reminder."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from app.notify.receivers import ALERT_KINDS, AlertKind
from app.store.runs.runs import RunKind

_REMINDER_SECONDS = 12 * 3600  # This is well under a day, so a nightly job that keeps failing is reported each night.
_HOUR = 3600
_MOST_AN_HOUR = 3  # An alert can come and go, as when children keep arriving just before their parents.


class Alert(msgspec.Struct, frozen=True, array_like=True):
    """An alert with an `entity` is a cause in that buffer, and lasts as long as some record has it.

    Otherwise `code` tells it from other alerts of the same kinds.
    """

    kind: AlertKind
    run_kind: RunKind | None = None
    code: str | None = None
    entity: str | None = None
    field: str | None = None


class Reported(msgspec.Struct, frozen=True, array_like=True):
    """`times` are those of the alert's last few notifications. It `is_open` from the last until it is over."""

    alert: Alert
    times: tuple[float, ...]
    is_open: bool


class News(NamedTuple):
    """A kind of alert has `ended` when the last of its causes has."""

    begun: list[AlertKind]
    ended: list[AlertKind]
    reported: list[Reported]


def news(reported: Sequence[Reported], seen: Iterable[Alert], is_over: Callable[[Alert], bool], at: float) -> News:
    present, known, begun = dict.fromkeys(seen), {report.alert: report for report in reported}, set[AlertKind]()
    for alert, report in known.items():
        if report.is_open and alert not in present and is_over(alert):
            known[alert] = Reported(alert, report.times, False)
    for alert in present:
        earlier = known.get(alert, Reported(alert, (), False))
        if _is_due(earlier, at):
            known[alert] = Reported(alert, (*earlier.times, at)[-_MOST_AN_HOUR:], True)
            begun.add(alert.kind)
    ended = _open_kinds(reported) - _open_kinds(known.values()) - {alert.kind for alert in present}
    return News(
        [kind for kind in ALERT_KINDS if kind in begun],
        [kind for kind in ALERT_KINDS if kind in ended],
        [report for report in known.values() if report.is_open or report.times[-1] > at - _HOUR],
    )


def _open_kinds(reported: Iterable[Reported]) -> set[AlertKind]:
    return {report.alert.kind for report in reported if report.is_open}


def _is_due(earlier: Reported, at: float) -> bool:
    if earlier.is_open:
        return at - earlier.times[-1] >= _REMINDER_SECONDS
    return sum(time > at - _HOUR for time in earlier.times) < _MOST_AN_HOUR
