"""Applies one mapping to the rows of one input."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from app.files.errors import UnreadableInput
from app.files.row_doubts import total_row
from app.files.sources import Row
from app.files.tables import TableRow
from app.mapping.addresses import HEADERS, ITEM, UNIQUENESS, Address, write
from app.mapping.cascade import Field, Mapping, Need, guid_needs, holds_guid
from app.mapping.errors import BadMapping
from app.mapping.original.javascript import DamagedText, js_text, right_text, with_rounded_numbers
from app.mapping.original.solvers import ITEMS, solve
from app.mapping.reports import MappingWarning, Notes
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.identity.keys import identity_names
from app.records.identity.rounded_keys import MARK, MAY_BE_ROUNDED
from app.records.incoming import VERSION_FIELD
from app.records.jsonio import Record, encode
from app.records.options import AdapterOptions
from app.records.problems import BadRecord, Place, Problem, half_a_character, quoted, storable
from app.records.values.doubts import is_settled
from app.records.versions import NOT_STATED


class WholeList(NamedTuple):
    """A marker that follows a row's records, and says that they are all the children of `parent`."""

    field: str
    parent: str
    version: str | Decimal | None


Made = Record | Problem | WholeList


class Mapper:
    def __init__(
        self,
        mapping: Mapping,
        name: str,
        entity: str,
        columns: Sequence[str],
        options_for: Callable[[str], AdapterOptions],
        headers: Record,
    ) -> None:
        rules, is_implicit = mapping.resolve(name, entity, columns)
        options = options_for(rules.entity)
        self.rules = rules
        self.notes = Notes(rules.entity, options)
        self.key_names = identity_names(rules.entity, options.key_fields)
        self._implicit_columns = frozenset(map(plain_name, columns)) if is_implicit else None
        self._columns = columns
        self._unmet = rules.needs()
        self._rows = 0
        self._headers = {HEADERS: headers} if rules.header_names() else None
        self._key_fields = {field.name for field in rules.fields if plain_name(str(field.path[0])) in self.key_names}
        version_name = plain_name(options.version_field or "")
        versions = (field.template for field in rules.fields if plain_name(field.name) == version_name)
        self._version = rules.version or next(versions, None)
        if rules.within and self._version and self._version.reads(ITEM):
            raise BadMapping("With Within, the VersionField cannot be made from Item, since an empty list has none.")
        self._read = frozenset(rules.columns())
        self._read_loosely: dict[str, list[str]] = {}
        for column in self._read:
            self._read_loosely.setdefault(plain_name(column), []).append(column)
        guid_addresses = [(rules.guid_name, tag.operand.address) for tag in rules.guid.tags]
        addresses = [(field.name, tag.operand.address) for field in rules.fields for tag in field.template.tags]
        self._nested = [(field, address) for field, address in addresses if len(address.path) > 1]
        self._fields_by_column: dict[str, str] = {}
        for field, address in guid_addresses + addresses:
            for column in address.columns:
                self._fields_by_column.setdefault(plain_name(column), field)
        named = [*(field.name for field in rules.fields), *(solver.target for solver in rules.solvers)]
        self._guid_fields = list(dict.fromkeys([rules.guid_name, *filter(holds_guid, named)]))

    def begin_table(self) -> None:
        """A table's header tells at once whether every row would get the same GUID."""
        self.notes.is_table = True
        needs = guid_needs(self.rules)
        if needs and _unmet(needs, self._columns) == needs and not any(need.has_default for need in needs):
            raise UnreadableInput(
                f"The GUIDs of {self.rules.entity} are made from the column {quoted(needs[0].names[-1])}, but the "
                f"header has {self._listed_columns()}. Correct the mapping or the header, or give the option "
                "header_row, delimiter or sheet."
            )
        for condition in (*self.rules.where, *self.rules.delete_when):
            names = condition.address.columns
            if names[0] in self._read and _unmet([Need(names)], self._columns):
                detail = f"Where or DeleteWhen reads the column {quoted(names[-1])}, and the header has"
                self.notes.place, self.notes.field = "the header", storable(names[-1])
                self.notes.warn(Code.MISSING_COLUMN, f"{detail} {self._listed_columns()}.")

    def wants(self, row: Record) -> bool:
        """Conditions that read an item do not count here. They choose among the row's items later."""
        if not self.rules.where:
            return True
        row = self._as_the_mapping_spells(row)
        return all(condition.holds(row) for condition in self.rules.where if not condition.reads_item)

    def note_doubts(self, row: Row, place: Place) -> Problem | None:
        """Warn of the row's doubts, or return its first error. A cell counts only if the mapping reads it."""
        notes = self.notes
        notes.place = place
        for doubt in row.doubts:
            column = plain_name(doubt.field or "")
            is_read = column in self._read_loosely
            notes.field = self._fields_by_column.get(column)
            if doubt.severity == "error" and is_read:
                notes.take()
                return doubt
            # A value with no column name may have slipped there, unless the mapping expects it.
            applies = not is_read if doubt.code == Code.UNNAMED_COLUMN else is_read or not doubt.field
            if applies and not is_settled(doubt, notes.format):
                notes.warn(doubt.code, doubt.detail)
        return None

    def absent_columns(self, rows: Iterable[Record]) -> list[Problem]:
        """Warn of each needed column that none of `rows` has. No more rows are read than that takes.

        A field within an object counts only if some row has that object, since a whole object is often left out.
        """
        rules, unmet, lacked = self.rules, self.rules.needs(), set[Address]()
        tags = (tag for template in rules.needed_templates for tag in template.tags if not getattr(tag, "default", ""))
        nested = {tag.operand.address for tag in tags if len(tag.operand.address.path) > 1}
        if rules.each and len(rules.each.path) > 1 and not rules.omits_missing:
            nested.add(rules.each)
            lacked.add(rules.each)
        for row in map(self._as_the_mapping_spells, filter(self.wants, rows)):
            if self._deletes_all(row):
                continue
            unmet, items = _unmet(unmet, list(row)), rules.each and rules.each.read(row)
            for scope in [row | {ITEM: item} for item in items] if isinstance(items, list) and items else [row]:
                nested = {address for address in nested if address.read(scope) is None and not address.is_null(scope)}
                lacked.update(address for address in nested if isinstance(address.holder(scope), dict))
            if not (unmet or nested):
                break
        names = (address.name.replace(ITEM, "Item", 1).replace(HEADERS, "Headers", 1) for address in nested & lacked)
        return [self._missing(need) for need in (*unmet, *(Need((name,)) for name in sorted(names)))]

    def records(self, row: Record, position: int, place: Place) -> Iterator[Made]:
        notes, given, row = self.notes, row, self._as_the_mapping_spells(row)
        notes.place = place
        if not self._deletes_all(row):
            self._note_columns(given)
        notes.field = None
        records = self._records(row, position, notes)
        # A table's cells are text, or numbers of 15 digits, and so were never rounded.
        return records if isinstance(row, TableRow) else self._with_roundings(records, row, position)

    def _deletes_all(self, row: Record) -> bool:
        conditions = self.rules.delete_when
        return bool(conditions) and all(not condition.reads_item and condition.holds(row) for condition in conditions)

    def _with_roundings(self, records: Iterator[Made], row: Record, position: int) -> Iterator[Made]:
        """Beside each GUID that JavaScript's numbers would have changed, note what it would have been."""
        rounded_records: dict[int, Record] | None = None
        for index, record in enumerate(records):
            if isinstance(record, dict) and (long_guids := self._long_guids(record)):
                if rounded_records is None:
                    rounded_records = self._rounded_records(row, position)
                for name, guid in long_guids.items():
                    if (rounded := rounded_records.get(index, {}).get(name, guid)) != guid:
                        record[MARK + name] = [guid, rounded]
            yield record

    def _long_guids(self, record: Record) -> dict[str, str]:
        return {
            name: guid
            for name in self._guid_fields
            if isinstance(guid := record.get(name), str) and MAY_BE_ROUNDED.search(guid)
        }

    def _rounded_records(self, row: Record, position: int) -> dict[int, Record]:
        with suppress(RecursionError):
            if (rounded := {name: with_rounded_numbers(value) for name, value in row.items()}) != row:
                made = self._records(rounded, position, Notes(self.rules.entity, self.notes.options))
                return {index: record for index, record in enumerate(made) if isinstance(record, dict)}
        return {}

    def _records(self, row: Record, position: int, notes: Notes) -> Iterator[Made]:
        rules = self.rules
        if not (rules.solvers or rules.is_multiple or rules.each):
            yield self._record(row, {}, notes)
            return
        try:
            row, prototype, items = solve(rules.solvers, row, position, notes)
        except BadRecord as bad:
            yield bad.problem
            return
        if rules.each:
            yield from self._item_records(rules.each, row, prototype, notes)
        elif not rules.is_multiple:
            yield self._record(row, prototype, notes)
        elif not items:
            notes.warn(Code.NO_ITEMS, f"The solvers left {ITEMS} empty, so the row gives no {rules.entity}.")
        else:
            for item in items:
                row[UNIQUENESS] = item  # `solve` gave a copy.
                yield self._record(row, prototype, notes)

    def _item_records(self, each: Address, row: Record, prototype: Record, notes: Notes) -> Iterator[Made]:
        items = each.read(row)
        if not isinstance(items, list | None):
            detail = f"Each reads {quoted(each.name)}, which is not a list."
            yield Problem(Code.INVALID_VALUE, detail, storable(each.name))
            return
        for item in items or ():
            scope = row | {ITEM: item}
            if all(condition.holds(scope) for condition in self.rules.where if condition.reads_item):
                yield self._record(scope, prototype, notes)
        # A row without the list says nothing of the children, unless it deletes them all.
        if (within := self.rules.within) and (items is not None or self._deletes_all(row)):
            yield self._whole_list(within, row, notes)
        elif within and not self.rules.omits_missing:
            notes.warn(Code.NO_ITEMS, f"The row has no list {quoted(each.name)}, so no {self.rules.entity} is changed.")

    def _whole_list(self, within: Field, row: Record, notes: Notes) -> WholeList | Problem:
        quiet = Notes(notes.entity, notes.options)  # The items have had these warnings.
        is_delete = self._deletes_all(row)
        try:
            parent = within.template.guid(row, quiet).text if within.holds_guid else within.template.text(row, quiet)
            version = self._version_of(row, is_delete, quiet) if self._version or is_delete else None
        except BadRecord as bad:
            return bad.problem
        if not parent.strip() or within.template.absent(row):
            return Problem(Code.MISSING_KEY, f"{within.name} comes out empty, so Within has no parent.", within.name)
        return WholeList(within.name, parent, version)

    def _version_of(self, row: Record, is_delete: bool, notes: Notes) -> str | Decimal:
        notes.field = notes.options.version_field or "Version"
        if self._version and all(tag.text(row, notes).strip() for tag in self._version.tags):
            return self._version.value(row, notes)
        if is_delete:
            return NOT_STATED
        raise BadRecord(Code.INVALID_VERSION, "Version comes out empty. Fill in the values that it reads.", "Version")

    def warnings(self) -> list[MappingWarning]:
        missing = map(self._missing, self._unmet[:100] if self._rows else ())
        entity, count = self.rules.entity, self._rows
        found = [MappingWarning(entity, problem.code, problem.field, problem.detail, count) for problem in missing]
        return found + self.notes.warnings()

    def _missing(self, need: Need) -> Problem:
        detail = (
            f"The mapping reads the column {quoted(need.names[-1])}, which no row has. It counts as empty, so a field "
            f'made from it is cleared, unless OnBlank is "keep". The input has {self._listed_columns()}.'
        )
        return Problem(Code.MISSING_COLUMN, detail, storable(need.names[-1]))

    def _record(self, row: Record, prototype: Record, notes: Notes) -> Record | Problem:
        rules = self.rules
        try:
            record = {name: self._seeded(name, value, notes) for name, value in prototype.items()}
            notes.field = rules.guid_name
            guid = rules.guid.guid(row, notes)
            if not guid.text:
                detail = f"{rules.guid_name} comes out empty. Fill in the values that its template reads."
                return Problem(Code.MISSING_KEY, detail, rules.guid_name)
            record[rules.guid_name] = guid.text
            is_delete = bool(rules.delete_when) and all(condition.holds(row) for condition in rules.delete_when)
            for notes.field, address in () if is_delete else self._nested:
                if address.runs_into_a_value(row):
                    notes.warn(Code.UNEXPECTED_SHAPE, f"{quoted(address.name)} reads within a value that is no object.")
            for name, path, template, is_guid in rules.fields:
                notes.field = name
                is_key = name in self._key_fields
                if is_delete and not is_key:
                    continue
                if rules.omits_missing and (absent := template.absent(row)):
                    if len(absent) < len(template.tags):
                        notes.warn(Code.OMITTED_FIELD, f"{name} is left out, since {quoted(absent[0].name)} is absent.")
                    continue
                text = template.guid(row, notes).text if is_guid else template.value(row, notes, is_key=is_key)
                if len(path) == 1:
                    # Blank text would leave the column alone, and a null must clear it.
                    is_null = text == "" and notes.format.on_blank == "keep" and template.is_null(row)
                    record[str(path[0])] = None if is_null else text
                elif not write(record, path, text):
                    return Problem(Code.INVALID_VALUE, f"A solver gave {quoted(name)} another shape.", storable(name))
            if rules.version or is_delete:
                record[VERSION_FIELD] = self._version_of(row, is_delete, notes)
            if is_delete:
                record["Deleted"] = True
            encode(record)
        except BadRecord as bad:
            return bad.problem
        except UnicodeEncodeError:
            return half_a_character().problem
        if guid.origin is not None:
            notes.made(rules.guid_name, guid.text, guid.origin)
        return record

    def _seeded(self, name: str, value: object, notes: Notes) -> object:
        """Convert a value that a solver has set in the record's field `name`."""
        if isinstance(value, list) and all(isinstance(item, str | DamagedText) for item in value):
            return list(map(right_text, value))
        if holds_guid(name) or plain_name(name) in self.key_names:
            return js_text(value) if isinstance(value, DamagedText) and holds_guid(name) else right_text(value)
        notes.field = name
        return value if isinstance(value, Decimal) and notes.format.decimal_mark == "," else right_text(value)

    def _as_the_mapping_spells(self, row: Record) -> Record:
        row = row | self._headers if self._headers else row
        if row.keys() >= self._read:
            return row
        others = (name for name in reversed(row) if name not in self._read)
        return {column: row[name] for name in others for column in self._read_loosely.get(plain_name(name), ())} | row

    def _note_columns(self, row: Record) -> None:
        self._rows += 1
        first = next(iter(row.values()), None)
        # A table's reader tells of these itself. In JSON, a word in small letters is rather the type of an event.
        if not self.notes.is_table and isinstance(first, str) and not first.islower() and (total := total_row(first)):
            self.notes.field = None
            self.notes.warn(total.code, total.detail)
        if self._unmet:
            self._unmet = _unmet(self._unmet, list(row))
        if self._implicit_columns is not None and list(row) != self._columns:
            for name in row:
                if plain_name(name) not in self._implicit_columns:
                    self.notes.field = name
                    detail = f"{quoted(name)} is left out, since the first row lacks it. List the fields in Mappings."
                    self.notes.warn(Code.UNMAPPED_FIELD, detail)

    def _listed_columns(self) -> str:
        listed = ", ".join(map(quoted, self._columns[:30])) or "no columns"
        return listed if len(self._columns) <= 30 else f"{listed} and more"


def _unmet(needs: list[Need], columns: Sequence[str]) -> list[Need]:
    present = set(map(plain_name, columns))
    return [need for need in needs if present.isdisjoint(map(plain_name, need.names))]
