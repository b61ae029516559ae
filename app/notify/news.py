"""Which troubles are news. Each is reported when it begins, and again only as a reminder."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from app.notify.receivers import TROUBLE_KINDS, TroubleKind
from app.store.runs.runs import RunKind

_REMINDER_SECONDS = 12 * 3600  # Well under a day, so that a nightly job that keeps failing is reported each night.
_HOUR = 3600
_MOST_AN_HOUR = 3  # For a trouble that comes and goes, as when children keep arriving just before their parents.


class Trouble(msgspec.Struct, frozen=True, array_like=True):
    """With an `entity`, it is a cause in that buffer, and lasts as long as some record has it.

    Otherwise `code` tells it from other troubles of the same kinds.
    """

    kind: TroubleKind
    run_kind: RunKind | None = None
    code: str | None = None
    entity: str | None = None
    field: str | None = None


class Reported(msgspec.Struct, frozen=True, array_like=True):
    """`times` are those of its last few notifications. It `is_open` from the last until it is over."""

    trouble: Trouble
    times: tuple[float, ...]
    is_open: bool


class News(NamedTuple):
    """A kind of trouble has `ended` when the last of its causes has."""

    begun: list[TroubleKind]
    ended: list[TroubleKind]
    reported: list[Reported]


def news(reported: Sequence[Reported], seen: Iterable[Trouble], is_over: Callable[[Trouble], bool], at: float) -> News:
    present, known, begun = dict.fromkeys(seen), {one.trouble: one for one in reported}, set[TroubleKind]()
    for trouble, one in known.items():
        if one.is_open and trouble not in present and is_over(trouble):
            known[trouble] = Reported(trouble, one.times, False)
    for trouble in present:
        earlier = known.get(trouble, Reported(trouble, (), False))
        if _is_due(earlier, at):
            known[trouble] = Reported(trouble, (*earlier.times, at)[-_MOST_AN_HOUR:], True)
            begun.add(trouble.kind)
    were, are = ({one.trouble.kind for one in some if one.is_open} for some in (reported, known.values()))
    ended = were - are - {trouble.kind for trouble in present}
    return News(
        [kind for kind in TROUBLE_KINDS if kind in begun],
        [kind for kind in TROUBLE_KINDS if kind in ended],
        [one for one in known.values() if one.is_open or one.times[-1] > at - _HOUR],
    )


def _is_due(earlier: Reported, at: float) -> bool:
    if earlier.is_open:
        return at - earlier.times[-1] >= _REMINDER_SECONDS
    return sum(time > at - _HOUR for time in earlier.times) < _MOST_AN_HOUR
