"""A source record, fitted to its entity's schema."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from app.records.codes import Code
from app.records.fields import COMPOSITE_FIELD, MERGE_FIELD, Fields, Reference, is_redirect, plain_name, spell_out
from app.records.identity.rounded_keys import MARK
from app.records.jsonio import Record, decode, encode
from app.records.options import AdapterOptions, ColumnFormat, loose_name
from app.records.problems import BadRecord, Problem, quoted, warning
from app.records.schema import Schema
from app.records.values.conversion import Converter, converter
from app.records.values.habits import Habit
from app.records.values.nulls import is_null

_FOREIGN_KEY = re.compile(r"ID[A-Z]")


@dataclass(slots=True)
class Draft:
    """A marshaled record that still lacks its GUID and the IDs of its parents."""

    values: Record
    references: list[tuple[Reference, object]]
    warnings: list[Problem]


@dataclass(frozen=True, slots=True)
class _Plan:
    """What to do with each field of records that have the same field names."""

    values: tuple[tuple[str, str, Converter], ...]
    references: tuple[Reference, ...]
    warnings: tuple[Problem, ...]
    redirects: bool = False


def hook_error(error: Exception) -> BadRecord:
    return BadRecord(Code.HOOK_ERROR, f"The marshal hook raised {type(error).__name__}: {quoted(str(error))}.")


def check_formats(schema: Schema, formats: Mapping[str, ColumnFormat], version_field: str | None) -> None:
    """Check one entity's own `Formats`. A whole system's would also name the columns of its other entities."""
    for name, form in formats.items():
        if (column := schema.columns.get(plain_name(name))) is None:
            if plain_name(name) == plain_name(version_field or "Version"):  # A version needs no column.
                continue
            raise BadRecord(Code.UNKNOWN_COLUMN, f"Formats names {quoted(name)}, which {schema.entity} does not have.")
        if form.divide and column.kind not in ("integer", "decimal"):
            raise BadRecord(Code.UNKNOWN_COLUMN, f"Formats has Divide for {column.name}, which does not hold numbers.")
        if (form.date_format or form.time_zone) and column.kind != "date":
            detail = f"Formats reads {column.name} as a date, and the schema does not show it as one."
            raise BadRecord(Code.UNKNOWN_COLUMN, f"{detail} If it is one, name it in DateFields.")


def _faults(plan: _Plan, source: Record) -> Iterator[Problem]:
    for field, _, convert in plan.values:
        try:
            convert(source[field], [])
        except BadRecord as bad:
            yield bad.problem


class Marshaler:
    def __init__(self, schema: Schema, options: AdapterOptions, matched_on: Collection[str] = ()) -> None:
        self._schema, self._matched_on = schema, matched_on
        self._fields = Fields(schema.entity, options)
        self._format_of = lru_cache(maxsize=1024)(options.format_of)
        self._columns = {
            column.name: replace(column, is_unique=True) if column.name in matched_on else column
            for column in schema.columns.values()
        }
        paths = [*options.key_fields, options.version_field] if options.version_field else options.key_fields
        roots = [path.partition(".")[0] for path in paths]
        composite = [COMPOSITE_FIELD] if options.key_fields else []
        self._need_no_column = set(map(plain_name, (*paths, *roots, *composite, MERGE_FIELD, *options.extra_fields)))
        # A system that creates no rows has no use for other columns, so a fault in one must not hold up its record.
        self._unused: set[str] = set()
        if options.writable_fields is not None and options.on_no_match != "create":
            self._unused = schema.columns.keys() - map(plain_name, (*options.writable_fields, *options.match_fields))
        self._plan = lru_cache(maxsize=256)(self._make_plan)
        self._options = options

    def draft(self, source: Record, inherited: int = 0, habits: Mapping[str, Habit] | None = None) -> Draft:
        """The first `inherited` fields came with earlier posts for the key."""
        plan = self._plan(tuple(source), inherited, tuple(habits.items()) if habits else ())
        if plan.redirects:
            return self.draft(spell_out(source), 0, habits)
        warnings = list(plan.warnings)
        try:
            values = {column: convert(source[field], warnings) for field, column, convert in plan.values}
        except BadRecord:
            raise BadRecord.of(*_faults(plan, source)) from None
        references = [
            (reference, None if is_null(value := source[reference.field], self._format_of(reference.column)) else value)
            for reference in plan.references
        ]
        return Draft(values, references, warnings)

    def blank_columns(self, source: Record, inherited: int) -> set[str]:
        """List the columns that `source` gives no value. Marshaling turns some of those into 0 or false."""
        plan = self._plan(tuple(source := spell_out(source)), inherited, ())
        given = [(field, column) for field, column, _ in plan.values]
        given += ((reference.field, reference.column) for reference in plan.references)
        return {column for field, column in given if is_null(source[field], self._format_of(column))}

    def foresee(self, name: str) -> tuple[tuple[Problem, ...], tuple[Reference, ...]]:
        """Return the warnings that a field of this name gets whatever its value, and its reference, if it is one."""
        plan = self._plan((name,), 0, ())
        return plan.warnings, plan.references

    def for_hook(self, guid: str, values: Record) -> Record:
        """The values are copied deeply, since a hook may change them."""
        return {self._schema.guid_name: guid, **decode(encode(values))}

    def refitted(self, guid: str, values: Record, changed: Record) -> tuple[Record, list[Problem]]:
        """Take over a hook's changes, which are fitted like any other value."""
        guid_name = self._schema.guid_name
        try:
            marshaled = decode(encode(changed))
        except Exception as error:
            raise hook_error(error) from None
        if marshaled.get(guid_name) != guid:
            raise BadRecord(Code.HOOK_ERROR, f"The marshal hook changed {guid_name}, which it must leave.", guid_name)
        kept = {name: value for name, value in marshaled.items() if name in values and values[name] == value}
        changes = self._for_hook_values.draft({name: value for name, value in marshaled.items() if name not in kept})
        if changes.references:
            field = changes.references[0][0].field
            raise BadRecord(Code.HOOK_ERROR, f"The marshal hook runs too late to add the reference {field}.", field)
        return kept | changes.values, changes.warnings

    @cached_property
    def _for_hook_values(self) -> "Marshaler":
        """A hook builds on values that were divided and moved to UTC already, which must not happen twice."""
        unset: dict[str, object] = {"formats": {}, "time_zone": None, "thousands_separator": None}
        return Marshaler(self._schema, self._options.model_copy(update=unset), self._matched_on)

    def _make_plan(self, names: tuple[str, ...], inherited: int, habits: tuple[tuple[str, Habit], ...]) -> _Plan:
        if any(map(is_redirect, names)):
            return _Plan((), (), (), redirects=True)
        schema = self._schema
        values: dict[str, str] = {}
        references: dict[str, Reference] = {}
        warnings, habit_of = [], dict(habits).get
        # Each inherited field counts as a post of its own, so that of two spellings the later one wins.
        posts = (*((name,) for name in names[:inherited]), names[inherited:])
        respelled = {name: column for post in posts for name, column in self._respelled(post).items()}
        for position, name in enumerate(names):
            plain = respelled.get(name) or plain_name(name)
            if plain in schema.reserved or name.startswith(MARK) or self._fields.target(name) in self._unused:
                continue
            try:
                reference = self._reference(name)
            except BadRecord as unknown:
                # No post can overwrite a field with a misspelt column, so a later link to its entity replaces it.
                if position >= inherited or not self._links_again(name, names[inherited:]):
                    raise
                detail = f"{unknown.problem.detail.partition('. ')[0]}. A later link has taken its place."
                warnings.append(warning(Code.UNKNOWN_COLUMN, detail, name))
                continue
            if reference:
                column, is_duplicate = reference.column, reference.column in references
                references[column] = reference
            elif plain in schema.columns:
                column = schema.columns[plain].name
                is_duplicate, values[column] = column in values, name
            else:
                if plain not in self._need_no_column:
                    detail = f"{schema.entity} has no column for {quoted(name)}, so it was left out."
                    remedy = "If that is meant, list it in ExtraFields."
                    warnings.append(Problem(Code.UNKNOWN_FIELD, f"{detail} {remedy}", name))
                continue
            if is_duplicate:
                detail = f"Several fields set {column}; the last, {quoted(name)}, was used."
                warnings.append(Problem(Code.DUPLICATE_FIELD, detail, column))
        values = {column: name for column, name in values.items() if column not in references}
        for column in filter(_FOREIGN_KEY.match, values):
            if schema.columns[plain_name(column)].kind == "integer":
                remedy = f"A reference such as GUID{column[2:]} is checked."
                warnings.append(Problem(Code.RAW_ID, f"{column} was sent as a Meadow ID, unchecked. {remedy}", column))
        # The columns are sorted, so that the order of a record's fields has no effect on its hash.
        return _Plan(
            tuple(
                (name, column, converter(self._columns[column], self._options, habit_of(name)))
                for column, name in sorted(values.items())
            ),
            tuple(references[column] for column in sorted(references)),
            tuple(warnings),
        )

    def _respelled(self, names: tuple[str, ...]) -> dict[str, str]:
        """Find the column of each field such as `placed_at`, where neither has another of the same loose name."""
        # A field such as id_customer holds the source's ID, which would link to a stranger in Meadow.
        columns = [name for name in self._schema.writable if not _FOREIGN_KEY.match(name)]
        by_loose_name = {loose_name(name): plain_name(name) for name in columns}
        counts = Counter(map(loose_name, (*self._columns, *names)))
        return {
            name: by_loose_name[loose]
            for name in names
            if (loose := loose_name(name)) in by_loose_name and counts[loose] == 2
            if plain_name(name) not in self._need_no_column and not self._fields.reference(name)
        }

    def _links_again(self, name: str, later: tuple[str, ...]) -> bool:
        first, *others = (plain_name(link.entity) for link in map(self._fields.reference, (name, *later)) if link)
        return first in others

    def _reference(self, name: str) -> Reference | None:
        reference = self._fields.reference(name)
        if reference is None:
            return None
        plain = plain_name(reference.column)
        column = self._schema.columns.get(plain)
        if column is None or plain in self._schema.reserved:
            if plain == plain_name(f"ID{reference.entity}"):
                return None
            detail = f"{name} links through {quoted(reference.column)}, which {self._schema.entity} does not have."
            raise BadRecord(Code.UNKNOWN_COLUMN, f"{detail} Name one of its ID columns.", name)
        # Meadow's entity names are case-sensitive and field names are not, so the schema's spelling counts.
        usual = self._schema.columns.get(plain_name(f"ID{reference.entity}"))
        return replace(reference, column=column.name, entity=usual.name[2:] if usual else reference.entity)
