"""Applies one mapping to the rows of one input."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

from app.files.row_doubts import doubtful_total
from app.files.sources import Row
from app.files.tables import TableRow
from app.mapping.addresses import HEADERS, ITEM, UNIQUENESS, Address, Path, with_list_at, write
from app.mapping.cascade import Mapping
from app.mapping.cut_lists import is_cut_list
from app.mapping.errors import BadMapping
from app.mapping.formats import before, read_as
from app.mapping.formulas.formula import Formula
from app.mapping.formulas.values import MOST_CHARACTERS, allow_for_an_item
from app.mapping.headers import check_header, listed, unmet
from app.mapping.original.javascript import DamagedText, js_text, right_text, with_rounded_numbers
from app.mapping.reports import MappingWarning, Notes
from app.mapping.rules import Field, Need, holds_guid, reads_item
from app.mapping.solvers import ITEMS, solve
from app.mapping.templates import Template
from app.records.codes import Code
from app.records.fields import MERGE_FIELD, Fields, plain_name
from app.records.identity.rounded_keys import MARK, MAY_BE_ROUNDED
from app.records.incoming import VERSION_FIELD
from app.records.jsonio import Record, encode
from app.records.options import AdapterOptions
from app.records.problems import BadRecord, Place, Problem, half_a_character, quoted, storable
from app.records.values.doubts import is_settled
from app.records.values.nulls import is_blank, null_key
from app.records.versions import NOT_STATED


class WholeList(NamedTuple):
    """A marker that follows a row's records, and says that they are all the children of `parent`."""

    field: str
    parent: str
    version: object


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
        fills_absent: bool,
    ) -> None:
        rules, is_implicit = mapping.resolve(name, entity, columns)
        options = options_for(rules.entity)
        self._formats = {name: before(own, options.format_of(name)) for name, own in rules.formats.items()}
        self.rules = rules
        self.notes = Notes(rules.entity, options)
        self.notes.fills_absent = fills_absent
        self._condition_notes = Notes(rules.entity, options)
        self._list_paths: list[Path] = []
        self.key_names = Fields(rules.entity, options).identity
        self._implicit_columns = frozenset(map(plain_name, columns)) if is_implicit else None
        self._columns = columns
        self._unmet = rules.usual_needs
        self._rows = 0
        self._headers = {HEADERS: headers} if rules.header_names else None
        self._key_fields = {field.name for field in rules.fields if plain_name(str(field.path[0])) in self.key_names}
        version_name = plain_name(options.version_field or "")
        versions = (field.rule for field in rules.fields if plain_name(field.name) == version_name)
        self._version = rules.version or next(versions, None)
        if rules.within and reads_item(self._version):
            raise BadMapping("With Within, the VersionField cannot be made from Item, since an empty list has none.")
        self._read = frozenset(rules.columns)
        self._read_loosely: dict[str, list[str]] = {}
        for column in self._read:
            self._read_loosely.setdefault(plain_name(column), []).append(column)
        guid_addresses = [(rules.guid_name, read.address) for read in rules.guid.reads]
        addresses = [(field.name, read.address) for field in rules.fields for read in field.rule.reads]
        templates = {field.name for field in rules.fields if isinstance(field.rule, Template)}
        self._nested = [(field, address) for field, address in addresses if address.path[1:] and field in templates]
        linked = {address for field, address in addresses if holds_guid(field)}
        parts = [read.address for read in rules.guid.reads if rules.guid.reads[1:] and not read.has_default]
        self._key_parts = [(address, address in linked) for address in parts]
        self._fields_by_column: dict[str, str] = {}
        for field, address in guid_addresses + addresses:
            for column in address.columns:
                self._fields_by_column.setdefault(plain_name(column), field)
        named = [*(field.name for field in rules.fields), *(solver.target for solver in rules.solvers)]
        self._guid_fields = list(dict.fromkeys([rules.guid_name, *filter(holds_guid, named)]))

    def begin_table(self) -> None:
        self.notes.is_table = True
        check_header(self.rules, self._columns)
        self._unmet = []
        for columns in self._read_loosely.values():  # A short row must not take another column's cell for its own.
            columns[:] = [column for column in columns if column not in self._columns]

    def begin_xml(self) -> None:
        self._list_paths = self.rules.list_paths()

    def _with_lists(self, row: Record) -> Record:
        return reduce(with_list_at, self._list_paths, row)

    def wants(self, row: Record) -> bool:
        """Conditions that read an item do not count here. They choose among the row's items later."""
        if not self.rules.where:
            return True
        row, self._condition_notes.characters = self._as_the_mapping_spells(row), 0
        return all(it.holds(row, self._condition_notes) for it in self.rules.where if not it.reads_item)

    def refuse_if_damaged(self, row: Row) -> None:
        """Where must not leave a row out because of a damaged cell, or a snapshot would delete it."""
        reads = [read.address for condition in self.rules.where for read in condition.formula.reads]
        columns = {plain_name(name) for address in reads for name in address.columns}
        for doubt in row.doubts:
            is_lacked = doubt.code == Code.SHORT_ROW and doubt.code not in self.notes.options.allow
            if (doubt.severity == "error" and plain_name(doubt.field or "") in columns) or (
                is_lacked and any(address.is_absent(self._as_the_mapping_spells(row.value)) for address in reads)
            ):
                raise BadRecord.of(doubt)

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
        rules, needs, lacked = self.rules, self.rules.usual_needs, set[Address]()
        reads = [read for rule in rules.needed for read in rule.reads]
        nested = {address for address, has_default in reads if address.path[1:] and not has_default}
        if rules.each and not rules.omits_missing:
            lacked.update(read.address for read in rules.each.reads if read.address.path[1:] and not read.has_default)
            nested |= lacked
        for row in map(self._as_the_mapping_spells, rows):
            try:
                if not self.wants(row) or self._deletes_all(row):
                    continue
                items = rules.each and rules.each.computed(row, Notes(rules.entity, self.notes.options))
            except BadRecord:  # The row is refused when its turn comes.
                continue
            needs = unmet(needs, list(row))
            for scope in [row | {ITEM: item} for item in items] if isinstance(items, list) and items else [row]:
                nested = {address for address in nested if address.read(scope) is None and not address.is_null(scope)}
                lacked.update(address for address in nested if isinstance(address.holder(scope), dict))
            if not (needs or nested):
                break
        names = (address.name.replace(ITEM, "Item", 1).replace(HEADERS, "Headers", 1) for address in nested & lacked)
        return [self._missing(need) for need in (*needs, *(Need((name,)) for name in sorted(names)))]

    def records(self, row: Record, position: int, place: Place) -> Iterator[Made]:
        notes, given, row = self.notes, row, self._as_the_mapping_spells(row)
        notes.place = place
        notes.characters = self._condition_notes.characters = 0
        try:
            if not self._deletes_all(row):
                self._note_columns(given)
        except BadRecord as bad:
            return iter([bad.problem])
        notes.field = None
        records = self._records(row, position, notes)
        # A table's cells are text, or numbers of 15 digits, and so were never rounded.
        return records if isinstance(row, TableRow) else self._with_roundings(records, row, position)

    def _deletes_all(self, row: Record) -> bool:
        return not any(condition.reads_item for condition in self.rules.delete_when) and self._deletes(row)

    def _deletes(self, row: Record) -> bool:
        conditions = self.rules.delete_when
        return bool(conditions) and all(condition.deletes(row, self._condition_notes) for condition in conditions)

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
            if rules.each:
                yield from self._item_records(rules.each, row, prototype, notes)
                return
        except BadRecord as bad:
            yield bad.problem
            return
        doubts = notes.take_doubts()
        if not rules.is_multiple:
            notes.put_back(doubts)
            yield self._record(row, prototype, notes)
            return
        if not items:
            notes.warn(Code.NO_ITEMS, f"The solvers left {ITEMS} empty, so the row gives no {rules.entity}.")
        for number, item in enumerate(items, 1):
            row[UNIQUENESS] = item  # `solve` gave a copy.
            # What was left unsplit is all in the last item.
            notes.put_back(doubt for doubt in doubts if doubt.code != Code.UNSPLIT or number == len(items))
            yield self._record(row, prototype, notes)

    def _items(self, each: Formula, row: Record, notes: Notes) -> list[object] | None:
        notes.field = "Each"
        items, notes.field = each.computed(row, notes), None
        if not isinstance(items, list | None):
            name = each.term.source
            raise BadRecord(Code.INVALID_VALUE, f"Each reads {quoted(name)}, which is not a list.", storable(name))
        return None if notes.absent else items

    def _item_records(self, each: Formula, row: Record, prototype: Record, notes: Notes) -> Iterator[Made]:
        """A bad item gives its problem. What is wrong with the whole list raises `BadRecord`."""
        items, doubts = self._items(each, row, notes), notes.take_doubts()
        for item in items or ():
            scope = self._with_lists(row | {ITEM: item})
            allow_for_an_item(notes)
            allow_for_an_item(self._condition_notes)
            try:
                if all(it.holds(scope, self._condition_notes) for it in self.rules.where if it.reads_item):
                    notes.put_back(doubts)
                    yield self._record(scope, prototype, notes)
            except BadRecord as bad:
                yield bad.problem
            if max(notes.characters, self._condition_notes.characters) > MOST_CHARACTERS:
                return
        if within := self.rules.within:
            yield from self._whole_list(within, each, items, row, notes)

    def _whole_list(
        self, within: Field, each: Formula, items: list[object] | None, row: Record, notes: Notes
    ) -> Iterator[WholeList]:
        """A row without the list says nothing of the children, unless it deletes them all."""
        is_delete = self._deletes_all(row)
        if items is None and not is_delete:
            if not self.rules.omits_missing:
                detail = f"The row has no list {quoted(each.term.source)}, so no {self.rules.entity} is changed."
                notes.warn(Code.NO_ITEMS, detail)
            return
        if not is_delete and any(is_cut_list(read.address, row) for read in each.reads):
            detail = f"The sender has cut the list {quoted(each.term.source)}, so no {self.rules.entity} is deleted."
            notes.warn(Code.NO_ITEMS, detail)
            return
        quiet, rule = Notes(notes.entity, notes.options), within.rule  # The items have had these warnings.
        quiet.field = within.name
        parent = rule.reference(row, quiet) if within.holds_guid else rule.text(row, quiet)
        is_absent = rule.absent(row) if isinstance(rule, Template) else quiet.absent
        version = self._version_of(row, is_delete, quiet) if self._version or is_delete else None
        if not parent.strip() or is_absent:
            raise BadRecord(Code.MISSING_KEY, f"{within.name} comes out empty, so Within has no parent.", within.name)
        yield WholeList(within.name, parent, version)

    def _version_of(self, row: Record, is_delete: bool, notes: Notes) -> object:
        notes.field = notes.options.version_field or "Version"
        if self._version and (version := self._version.version(row, notes)) is not None:
            ties = [rule.version(row, notes) or "0" for rule in self.rules.ties]
            return [version, *ties] if ties else version
        if is_delete:
            return NOT_STATED
        raise BadRecord(Code.INVALID_VERSION, "Version comes out empty. Fill in the values that it reads.", "Version")

    def warnings(self) -> list[MappingWarning]:
        missing = map(self._missing, self._unmet[:100] if self._rows else ())
        return [MappingWarning.of(self.rules.entity, found, self._rows) for found in missing] + self.notes.warnings()

    def _missing(self, need: Need) -> Problem:
        result = "counts as empty" if self.notes.fills_absent or need.has_default else "leaves its field alone"
        detail = f"The mapping reads {quoted(need.names[-1])}, which its rows lack, and which so {result}."
        if "." not in need.names[-1] and unmet([need], self._columns):
            detail += f" The input has {listed(self._columns)}."
        return Problem(Code.MISSING_COLUMN, detail, storable(need.names[-1]))

    def _record(self, row: Record, prototype: Record, notes: Notes) -> Record | Problem:
        rules = self.rules
        try:
            record = {name: self._seeded(name, value, notes) for name, value in prototype.items()}
            notes.field = rules.guid_name
            if mark := rules.guid.null_mark(row, notes):
                raise null_key(rules.guid_name, mark)
            guid = rules.guid.guid(row, notes)
            if not guid.text:
                detail = f"{rules.guid_name} comes out empty. Fill in the values that its template reads."
                return Problem(Code.MISSING_KEY, detail, rules.guid_name)
            record[rules.guid_name] = guid.text
            if self._key_parts and any(guid.origin or ()):
                self._note_empty_parts(row, notes)
            is_delete = bool(rules.delete_when) and self._deletes(row)
            for notes.field, address in () if is_delete else self._nested:
                if address.runs_into_a_value(row):
                    notes.warn(Code.UNEXPECTED_SHAPE, f"{quoted(address.name)} reads within a value that is no object.")
            is_whole = notes.is_table and row.keys() >= self._read  # That spares a look at each address.
            omits_absent = rules.omits_missing or (not is_whole and (notes.is_table or not notes.fills_absent))
            for name, path, rule, is_guid in rules.fields:
                notes.field = name
                is_key = name in self._key_fields or name == MERGE_FIELD
                if is_delete and not is_key:
                    continue
                if omits_absent and isinstance(rule, Template) and (absent := rule.absent(row)):
                    if len(absent) < len(rule.tags):
                        notes.warn(Code.OMITTED_FIELD, f"{name} is left out, since {quoted(absent[0].name)} is absent.")
                    continue
                notes.absent = None
                text = rule.reference(row, notes) if is_guid else rule.value(row, notes, is_key=is_key)
                if name in self._formats and not notes.absent:
                    text = read_as(self._formats[name], text, notes)
                if notes.absent and omits_absent:
                    if not all(read.address.is_absent(row) for read in rule.reads):
                        notes.warn(Code.OMITTED_FIELD, f"{name} is left out, since {quoted(notes.absent)} is absent.")
                elif len(path) == 1:
                    # Blank text would leave the column alone, and a null must clear it.
                    is_blank_kept = text == "" and notes.format.on_blank == "keep"
                    is_null = is_blank_kept and any(read.address.is_null(row) for read in rule.reads)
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
            notes.made(rules.guid_name, guid.text, guid.origin, lost_its_values=guid.lost_its_values)
        return record

    def _note_empty_parts(self, row: Record, notes: Notes) -> None:
        """A part such as a variant may be blank, but not one end of a join."""
        for address, is_link in self._key_parts:
            if is_blank(address.read(row)) and (is_link or address.is_absent(row)):
                detail = f"The key lacks its part {quoted(address.name)}. If it may, give that tag a default."
                notes.warn(Code.EMPTY_KEY, detail)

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
        row = self._with_lists(row) if self._list_paths else row
        if row.keys() >= self._read:
            return row
        others = (name for name in reversed(row) if name not in self._read)
        return {column: row[name] for name in others for column in self._read_loosely.get(plain_name(name), ())} | row

    def _note_columns(self, row: Record) -> None:
        self._rows += 1
        if not self.notes.is_table and (total := doubtful_total(row.values())):  # A table's reader tells of its own.
            self.notes.field = None
            self.notes.warn(total.code, total.detail)
        if self._unmet:
            self._unmet = unmet(self._unmet, list(row))
        if self._implicit_columns is not None and list(row) != self._columns:
            for name in row:
                if plain_name(name) not in self._implicit_columns:
                    self.notes.field = name
                    detail = f"{quoted(name)} is left out, since the first row lacks it. List the fields in Mappings."
                    self.notes.warn(Code.UNMAPPED_FIELD, detail)
