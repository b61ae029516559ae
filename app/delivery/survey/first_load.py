"""Holds an entity's first load if Meadow seems to have its records already, under other GUIDs."""

import re
from collections.abc import Sequence
from contextlib import suppress

from app.delivery.locate.finder import RowFinder
from app.delivery.survey.scope import Scope
from app.meadow.value_lookup import ValueLookup
from app.records.codes import Code
from app.records.holds import FEW
from app.records.identity.keys import given_guid
from app.records.jsonio import Record, decode
from app.records.problems import BadRecord, Problem, quoted
from app.records.values.marshaling import Marshaler
from app.records.values.matching import Sought
from app.store.buffer import holds
from app.store.buffer.buffer import Buffered

_SAMPLE = 20
_MOST_COLUMNS_TRIED = 3
_TELLS_ROWS_APART = re.compile(r"[^\W\d_].{2}|.{6}")  # Short numbers recur in any two tables.


async def survey_first_load(scope: Scope, finder: RowFinder) -> None:
    """Look a sample up by each of the text columns in which most of its values differ."""
    first: list[Buffered] = []
    if scope.step.counts.total > FEW:
        async for page in scope.pages(holds.IS_NEW):
            first += page
            if len(first) >= _SAMPLE:
                break
    doubt = await _already_there(scope, finder, first[:: max(1, len(first) // _SAMPLE)]) if len(first) > FEW else None
    if doubt is None and await scope.held_apart(Code.ALREADY_THERE):
        doubt = Problem(
            Code.ALREADY_THERE, f"Meadow seems to have most records of {scope.entity.name}. Set MatchFields."
        )
    if doubt:
        async for page in scope.pages(holds.IS_NEW):
            await scope.hold((record, doubt) for record in page)


async def _already_there(scope: Scope, finder: RowFinder, sample: Sequence[Buffered]) -> Problem | None:
    marshaler, drafts = Marshaler(finder.schema, scope.options), dict[str, Record]()
    for record in (record for record in sample if not given_guid(decode(record.text), scope.entity.name)):
        with suppress(BadRecord):
            drafts[record.key] = marshaler.draft(decode(record.text)).values
    tried = 0
    for column in (column for column in finder.schema.writable.values() if column.kind == "text" and column.size):
        telling = (key for key, values in drafts.items() if _TELLS_ROWS_APART.search(values.get(column.name, "")))
        keys = {sought: key for key in telling if (sought := Sought.of([column], drafts[key]))}
        if 2 * len(keys) <= len(sample) or (tried := tried + 1) > _MOST_COLUMNS_TRIED:
            continue
        found = await ValueLookup(finder.reader, [column]).rows_with(keys)
        others = [
            rows[0]
            for sought, rows in found.items()
            if rows and all(row.guid not in finder.rule.adoptable(keys[sought]) for row in rows)
        ]
        if 2 * len(others) > len(sample):
            detail = (
                f"Meadow has the {column.name} of {len(others)} of {len(sample)} sampled records under other GUIDs, "
                f"as in the row with the ID {others[0].id}, and each would get a second row. To use those rows, set "
                f"MatchFields, such as {quoted([column.name])}."
            )
            return Problem(Code.ALREADY_THERE, detail)
    return None
