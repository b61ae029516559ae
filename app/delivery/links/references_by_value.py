"""Stage 3, for a reference with `MatchField`: the parent is the one live row that has the value."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from app.delivery.locate.finder import RowFinder
from app.delivery.locate.finders import RowFinders
from app.delivery.locate.value_finder import ValueFinder, ambiguous, guid_fault, guid_lookups
from app.records.codes import Code
from app.records.fields import Reference
from app.records.identity.keys import ADDRESS_MARK
from app.records.jsonio import to_text
from app.records.problems import BadRecord, Parent, Problem
from app.records.values.conversion import converter
from app.records.values.matching import Sought, match_column
from app.systems import System

_MOST_CACHED = 20_000
_AMBIGUOUS = "Make them differ, or refer to one by its GUID, and retry."


class ValueParent(NamedTuple):
    """Without an `id`, no live row has the value, and `name` is what to wait for. With one, `name` has the row's
    GUID, by which the link follows it whatever becomes of the value, if that GUID is its own.
    """

    sought: Sought
    name: Parent | None
    id: int | None = None


Asked = tuple[Reference, str]  # With its value as JSON.


def asked(reference: Reference, value: object) -> Asked:
    return reference, to_text(value)


class ValueReferences:
    def __init__(self, system: System, finders: RowFinders, values: ValueFinder) -> None:
        self._system, self._finders, self._values = system, finders, values
        self._cached: defaultdict[str, dict[Asked, ValueParent]] = defaultdict(dict)

    def forget(self, entity: str) -> None:
        self._cached.pop(entity, None)

    async def find(self, references: Iterable[tuple[Reference, object]]) -> dict[Asked, ValueParent | Problem]:
        found: dict[Asked, ValueParent | Problem] = {}
        unknown: defaultdict[Reference, dict[Asked, object]] = defaultdict(dict)
        for reference, value in references:
            if (question := asked(reference, value)) in self._cached[reference.entity]:
                found[question] = self._cached[reference.entity][question]
            else:
                unknown[reference][question] = value
        for reference, values in unknown.items():
            try:
                new = await self._look_up(reference, values)
            except BadRecord as unusable:
                new = dict.fromkeys(values, unusable.problem)
            cached = self._cached[reference.entity]
            if len(cached) + len(new) > _MOST_CACHED:
                cached.clear()
            cached |= {question: one for question, one in new.items() if isinstance(one, ValueParent) and one.id}
            found |= new
        return found

    async def _look_up(self, reference: Reference, values: dict[Asked, object]) -> dict[Asked, ValueParent | Problem]:
        system, entity = reference.system or self._system.name, reference.entity
        finder = await self._finders.of(system, entity)
        wanted = {question: self._sought(finder, reference, value) for question, value in values.items()}
        rows = await self._values.live_rows(finder, {one for one in wanted.values() if isinstance(one, Sought)})
        lookups = await guid_lookups(finder, (some[0] for some in rows.values() if len(some) == 1))
        found: dict[Asked, ValueParent | Problem] = {}
        for question, sought in wanted.items():
            if isinstance(sought, Problem):
                found[question] = sought
            elif not (some := rows.get(sought)):
                found[question] = ValueParent(sought, sought.as_parent(entity))
            elif len(some) > 1:
                found[question] = ambiguous(entity, sought, some, reference.field, _AMBIGUOUS)
            else:
                by_guid = Parent(system, entity, ADDRESS_MARK + some[0].guid)
                name = None if guid_fault(finder.schema, some[0], lookups) else by_guid
                found[question] = ValueParent(sought, name, some[0].id)
        return found

    def _sought(self, finder: RowFinder, reference: Reference, value: object) -> Sought | Problem:
        column = match_column(finder.schema, reference.match_field or "", "MatchField")
        # Text is not cut to the column's size, since its first part could be another row's value.
        whole = replace(column, size=None) if column.kind == "text" else column
        try:
            fitted = converter(whole, self._system.options_for(reference.entity))(value, [])
        except BadRecord as bad:
            return bad.problem
        blank = Problem(Code.INVALID_VALUE, f"{reference.field} has only characters that Meadow's database ignores.")
        return Sought.of([column], {column.name: fitted}) or blank
