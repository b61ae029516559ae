"""Events go through their system's hook and mappings. Each gives all of its records, or none."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import msgspec

from app.files.sources import Row
from app.ingest.batch import IngestBatch
from app.ingest.events.headers import KeptHeaders, WatchedHeaders, with_values
from app.ingest.refusals import IngestRefused, Rejection
from app.mapping.cascade import Mapping
from app.mapping.reports import MappingWarning
from app.mapping.transform import Transform
from app.records.codes import Code
from app.records.incoming import NO_POSTER, IncomingRecord, Origin, Poster
from app.records.jsonio import Record, decode, encode
from app.records.problems import Problem, quoted, storable
from app.store.tables import EventState
from app.systems import System

IngestHook = Callable[[dict[str, str], Record], object]

_MOST_ROWS_OF_A_HOOK = 10_000


@dataclass(frozen=True)
class Feed:
    """A feed says how one system's events are read."""

    mappings: Sequence[Mapping]
    hook: IngestHook | None = None


class Event(msgspec.Struct, frozen=True):
    """`text` is JSON. For what could not be read, which has a `problem`, it is the text as it came, in quotes."""

    text: bytes
    problem: Problem | None = None


@dataclass
class MappedEvents:
    """The events of one request share its headers, and are told apart by their position in it."""

    system: System
    feed: Feed
    events: Sequence[Event]
    headers: KeptHeaders
    confined: bool
    most_bytes: int | None = None
    poster: Poster = NO_POSTER
    rejected: dict[int, list[Rejection]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._read_by_hook: set[str] = set()
        # The hook runs once, and its rows are held as JSON, which takes far less memory than objects do.
        self._rows = [self._hooked(position, event) for position, event in enumerate(self.events)]
        self._wanted: set[int] = set()
        self._transform = self._new_transform()
        if lost := sorted(name for name in self.headers_read if self.headers.get(name, "") is None):
            detail = f"The header {lost[0]} is read now, and was not kept, since nothing read it when the event came."
            remedy = "Post the event again with that header, and discard this one."
            for position in range(len(self.events)):
                self._reject_event(position, Code.HEADER_NOT_KEPT, f"{detail} {remedy}")

    @property
    def headers_read(self) -> set[str]:
        return self._read_by_hook | self._transform.header_names

    @property
    def ignored(self) -> int:
        return len(self.events) - len(self._wanted | self.rejected.keys())

    def state_of(self, position: int) -> EventState:
        return "rejected" if position in self.rejected else "mapped" if position in self._wanted else "ignored"

    def warnings(self, batch: IngestBatch) -> list[MappingWarning]:
        return batch.warnings_with(self._transform.warnings)

    def batch(self) -> IngestBatch:
        """Rejected events are left out. If storing the batch is refused, tell `reject`, and ask again."""
        while True:
            self._transform = self._new_transform()
            batch = IngestBatch(
                self.system, self.incoming(), confined=self.confined, most_bytes=self.most_bytes, poster=self.poster
            )
            if not batch.rejected:
                return batch
            self.reject(IngestRefused.of(batch.rejected))

    def reject(self, refusal: IngestRefused) -> None:
        """Raise the refusal unless it is about particular events."""
        if not refusal.concerns:
            raise refusal
        for rejection in refusal.concerns:
            if rejection not in (known := self.rejected.setdefault(rejection.index, [])):
                known.append(rejection)

    def _new_transform(self) -> Transform:
        return Transform(
            self.feed.mappings,
            options_for=self.system.options_for,
            all_rows=lambda: nullcontext(row.value for row in self._open_rows() if isinstance(row.value, dict)),
            headers=with_values(self.headers),
        )

    def _open_rows(self) -> Iterator[Row]:
        for position, texts in enumerate(self._rows):
            if position not in self.rejected:
                yield from (Row(position, decode(text)) for text in texts)

    def incoming(self) -> Iterator[IncomingRecord]:
        for row in self._open_rows():
            if made := list(self._transform.records([row])):
                self._wanted.add(row.position)
            # No one reads the reply to a webhook, so a record of the event takes the warnings to the run.
            if (left := self._transform.take_warnings()) and made:
                made[0] = msgspec.structs.replace(made[0], origin=(made[0].origin or Origin()).with_warnings(left))
            yield from made

    def _hooked(self, position: int, event: Event) -> list[bytes]:
        problem = event.problem
        if problem is None:
            if event.text == b"null":
                return []
            if self.feed.hook is None or not event.text.startswith(b"{"):
                return [event.text]
            try:
                return _rows_of(self.feed.hook(WatchedHeaders(self.headers, self._read_by_hook), decode(event.text)))
            except Exception as error:
                problem = Problem(Code.HOOK_ERROR, f"IngestHook raised {type(error).__name__}: {quoted(str(error))}.")
        self._reject_event(position, problem.code, storable(problem.detail))
        return []

    def _reject_event(self, position: int, code: Code, detail: str) -> None:
        self.rejected[position] = [Rejection(position, "", None, code, None, detail)]


def _rows_of(returned: object) -> list[bytes]:
    rows = [returned] if returned is None or isinstance(returned, dict) else returned
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise TypeError("It must return a row, any number of rows, or None")
    texts = []
    for row in (row for row in rows if row is not None):
        texts.append(encode(row))
        if len(texts) > _MOST_ROWS_OF_A_HOOK:
            raise ValueError(f"It may return {_MOST_ROWS_OF_A_HOOK:,} rows for one event")
    return texts
