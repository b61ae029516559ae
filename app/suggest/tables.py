"""What is known of one table of the source, and what has been worked out for it so far."""

from array import array
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from app.files.reading import read_rows
from app.files.sources import Declared, Source, Table
from app.mapping.original.javascript import right_text
from app.records.jsonio import Record, encode
from app.records.options import AdapterOptions, ColumnFormat
from app.records.problems import storable
from app.records.schema import Schema
from app.records.values.nulls import is_null
from app.suggest.names import KEY_WORDS, Words, without, words

MOST_ROWS = 100_000
_MOST_COLUMNS = 500
_SAMPLE_ROWS = 5
_LONGEST = 500
_NO_OPTIONS = ColumnFormat()


class SourceColumn:
    """Each value is held once. A row has its value's number, which is 0 for an empty cell."""

    def __init__(self, name: str, rows_before: int) -> None:
        self.name, self.words = name, words(name)
        self.numbers, self.rows = {"": 0}, array("I", [0] * rows_before)
        self.has_text = False  # Typed numbers have one reading, whatever their text looks like.

    def add(self, value: object) -> None:
        text = value[:_LONGEST] if isinstance(value, str) else right_text(value)[:_LONGEST]
        if (number := self.numbers.get(text)) is None:
            self.has_text |= isinstance(value, str)
            number = 0 if is_null(text, _NO_OPTIONS) else self.numbers.setdefault(text, len(self.numbers))
        self.rows.append(number)

    @cached_property
    def counts(self) -> Counter[str]:
        """It has no empty cells."""
        times = Counter(self.rows)
        return Counter({text: times[number] for text, number in self.numbers.items() if number})

    @property
    def has_key_word(self) -> bool:
        return bool(self.words) and (self.words[-1] in KEY_WORDS or self.words[0] == "id")

    @property
    def template(self) -> str:
        is_plain = self.name == self.name.strip() and not any(sign in self.name for sign in ".:[]{}()")
        return f"{{~D:Record.{self.name}~}}" if is_plain else f"{{~D:{self._in_brackets}~}}"

    @property
    def in_formula(self) -> str:
        return f"Record.{self.name}" if self.name.isidentifier() else self._in_brackets

    @property
    def _in_brackets(self) -> str:
        return f"Record['{self.name}']" if '"' in self.name else f'Record["{self.name}"]'


def _can_be_named(name: str) -> bool:
    """Say whether a template can read a column of this name."""
    return name == storable(name) and "~}" not in name and "{~" not in name and not {'"', "'"} <= set(name)


@dataclass(eq=False)
class SourceTable:
    """`name` is what `From` sees. `fields` and `formats` become its mapping's, and `used` are the columns they read."""

    name: str
    label: str
    read_with: Record
    rows: int = 0
    bad_rows: int = 0  # These cannot be read, and are not among `rows`.
    columns: dict[str, SourceColumn] = field(default_factory=dict)
    samples: list[Record] = field(default_factory=list)
    declared: Declared = field(default_factory=Declared)
    error: str | None = None
    schema: Schema | None = None
    options: AdapterOptions = field(default_factory=AdapterOptions)
    chosen_key: Sequence[str] = ()
    key: Sequence[SourceColumn] = ()
    fields: Record = field(default_factory=dict)
    formats: Record = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    filled: set[str] = field(default_factory=set)  # These are Meadow's columns that `fields` set.
    notes: list[str] = field(default_factory=list)

    def read(self, source: Source | Table) -> None:
        self.declared = source.declared() if isinstance(source, Table) else Declared()
        for read in (it for it in islice(read_rows(source), MOST_ROWS) if not it.is_left_out):
            if not isinstance(row := read.value, dict):
                self.bad_rows += 1
                continue
            if row.keys() != self.columns.keys():
                new_names = (name for name in row if name not in self.columns and _can_be_named(name))
                for name in islice(new_names, _MOST_COLUMNS - len(self.columns)):
                    self.columns[name] = SourceColumn(name, self.rows)
            for name, column in self.columns.items():
                column.add(row.get(name))
            self.rows += 1
            if len(self.samples) < _SAMPLE_ROWS:
                with suppress(UnicodeError):  # No reply can hold half of a surrogate pair.
                    encode(row)
                    self.samples.append(row)

    @property
    def entity(self) -> str:
        return self.schema.entity if self.schema else ""

    @property
    def own_words(self) -> Words:
        """A column's name may repeat these, as in `customer_name`."""
        return (*words(self.entity), *words(self.name), "".join(words(self.entity)))

    def role(self, name: Words) -> Words:
        """Return what a link's name says beyond this parent, such as `billing` in `billing_customer_id`."""
        return without(name, (*self.own_words, *KEY_WORDS, *(word for part in self.key for word in part.words)))

    def take(self, field_name: str, column: str, rule: object, *sources: SourceColumn) -> None:
        self.fields[field_name] = rule
        self.filled.add(column)
        self.used.update(source.name for source in sources)
