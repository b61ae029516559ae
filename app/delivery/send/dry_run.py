"""The writer of a dry run. It changes nothing, and keeps in memory what later stages would read back."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from msgspec.structs import replace as replace_fields

from app.delivery.links.references import ReferenceResolver
from app.delivery.locate.finder import Location
from app.delivery.locate.owners import ByCollationKey, Owners
from app.delivery.locate.value_finder import ValueFinder
from app.delivery.model import remembering
from app.delivery.model.options import OnPayload, Target
from app.delivery.model.values import Result, Write
from app.delivery.model.writer import Report, Writer
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.jsonio import Record, encode, to_text
from app.records.problems import Problem, quoted
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.entities import Entity
from app.store.runs import progress

_SAMPLES = 5
_SAMPLE_BYTES = 10_000


class DryRunWriter(Writer):
    """Each payload goes to `on_payload`. Without that, the first few of each entity become the run's samples."""

    def __init__(
        self, recorder: RunRecorder, resolver: ReferenceResolver, values: ValueFinder, on_payload: OnPayload | None
    ) -> None:
        self._run_id, self._resolver, self._values, self._on_payload = recorder.run_id, resolver, values, on_payload
        self._chosen: defaultdict[int, ByCollationKey] = defaultdict(dict)
        self._samples: defaultdict[str, list[Record]] = defaultdict(list)
        self._new_ids = count(-1, -1)  # Negative, so that none can be taken for a real row's.

    def owners(self, connection: Connection, target: Target, locations: Sequence[Location]) -> Owners:
        """The GUIDs that earlier pages chose are not stored, so they are added from memory."""
        return replace(super().owners(connection, target, locations), unstored=self._chosen[target.entity.id])

    async def send(self, target: Target, writes: Sequence[Write], report: Report) -> None:
        results = []
        for write in writes:
            row = write.location.row or MeadowRow(next(self._new_ids), write.entry.guid, deleted=False)
            entry = remembering.after_write(write.entry, write.record, row, self._run_id, time.time())
            result = write.confirmed(entry, was_new=write.entry.is_new)
            results.append(replace_fields(result, warnings=[*result.warnings, *_match_warning(write)]))
            self._values.assume(target.entity.name, target.match_column_sets, entry, write.record.values, row)
            if target.is_parent:
                self._resolver.assume(target.entity.name, entry)
            if not write.record.linked.needs_patch:
                self._show(target, write)
        report(results)

    def save(self, connection: Connection, entity: Entity, results: Sequence[Result]) -> None:
        progress.change(connection, self._run_id, entity.name, samples=to_text(self._samples[entity.name]))

    def _show(self, target: Target, write: Write) -> None:
        linked, samples = write.record.linked, self._samples[target.entity.name]
        new_parents = {
            column: "(new)" for column in linked.links if column in write.record.values and linked.values[column] < 0
        }
        values = {"Deleted": True} if write.taken.is_delete else write.record.values | new_parents
        payload = {target.finder.schema.guid_name: write.entry.guid, **values}
        if self._on_payload:
            self._on_payload(target.entity.name, write, payload)
        elif len(samples) < _SAMPLES and len(encode(payload)) <= _SAMPLE_BYTES:
            match = write.location.match
            samples.append({target.finder.schema.id_name: match.row.id, **payload} if match and match.row else payload)


def _match_warning(write: Write) -> Iterator[Problem]:
    if (match := write.location.match) and match.row:
        detail = f"It would take the row with ID {match.row.id} and GUID {quoted(match.row.guid)}, by {match.by}."
        yield Problem(Code.MATCHED, detail)
    elif match and match.misses and not write.location.row:
        yield Problem(Code.NOT_MATCHED, f"It would get a new row, since none {' or '.join(match.misses)}.")
