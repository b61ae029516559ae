"""What only a table's other rows can show: a key that comes again, and how a column writes numbers and dates."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from app.files.large_dict import LargeDict
from app.records.codes import Code
from app.records.holds import FEW
from app.records.identity.keys import spellings
from app.records.incoming import ValidatedRecord
from app.records.jsonio import Record, decode
from app.records.problems import Place, Problem, quoted
from app.records.validation import RecordValidator
from app.records.values.doubts import gist
from app.records.values.habits import DAY_AFTER_YEAR, NUMERIC_DATE, Habit, possible_habits

_MAY_BE_THOUSANDS = re.compile(r"\D{0,4}[1-9][0-9]{0,2}\.[0-9]{3}\D{0,4}")
_DECIMAL_COMMA = re.compile(r"\D{0,4}([0-9]+|[0-9]{1,3}(\.[0-9]{3})+),[0-9]{1,2}\D{0,4}")
_MILLIONS = re.compile(r"-?[1-9][0-9]{0,2}(\.[0-9]{3}){2,}")
_SHORTENED = re.compile(r"[0-9][.,][0-9]{1,5}E\+1[1-9]")  # A spreadsheet saves a code of 12 to 20 digits so.
_LONGEST_NUMBER = 30
_BETWEEN_VALUES = "\x1f"
_LONGEST_KEPT = 500

# What a key's rows have stated: one short record as it is, or the names of the fields and a hash of each value.
_Row = str | tuple[tuple[str, ...], bytes]


class TableChecks:
    """Each instance sees one entity's records from one table."""

    def __init__(self, validator: RecordValidator) -> None:
        self._validator = validator
        self._seen = LargeDict[tuple[Place | str | None, _Row]]()
        self._shared = lru_cache(maxsize=64)(lambda names: names)  # Rows with the same names share one tuple of them.
        self._contradicted: set[int] = set()
        # A field maps to a whole number of its own that would have a point if it were any larger.
        self._hundreds: dict[str, str] = {}
        self._with_fractions: set[str] = set()
        self._points: list[tuple[int, str, str]] = []
        self._reasons: dict[str | None, str] = {}  # The reason under None bears on all fields.
        self._shown: defaultdict[str, Counter[Habit]] = defaultdict(Counter)
        self._ambiguous, self._days_after_year = Counter[str](), Counter[str]()

    def repeated_key(self, record: ValidatedRecord, place: Place | str | None) -> Problem | None:
        """Rows of different versions are a key's history, and do not conflict."""
        row_id = hash((record.key if record.key.isascii() else min(spellings(record.key)), record.version))
        earlier_place, earlier_row = self._seen.get(row_id, (None, ""))
        row: _Row = record.text
        if earlier_row and earlier_row != row:
            earlier, later = self._stated(earlier_row), self._stated(row)
            is_other = any(earlier.get(name, value) != value for name, value in later.items())
            if is_other or ("Deleted" in earlier) != ("Deleted" in later):
                self._contradicted.add(row_id)  # Its further rows replace this one, and must carry the doubt on.
            row = self._packed(earlier | later)
        elif record.size > _LONGEST_KEPT:
            row = self._packed(self._stated(row))
        self._seen[row_id] = (place, row)
        if row_id not in self._contradicted:
            return None
        detail = f"The key {quoted(record.key)} is in {earlier_place} too, and its rows differ. The last would win."
        remedy = 'Give each row its own key. If blank cells mean "as above", set OnBlank to "keep".'
        return Problem(Code.REPEATED_KEY, f"{detail} {remedy}")

    def _stated(self, row: _Row) -> dict[str, int]:
        if not isinstance(row, str):
            return dict(zip(row[0], array("q", row[1]), strict=True))
        values = decode(row)
        gists = gist(_BETWEEN_VALUES.join(map(str, values.values()))).split(_BETWEEN_VALUES)
        pairs = zip(values, gists, strict=False)
        return {name: hash(text) for name, text in pairs if text or not self._validator.keeps_blank(name)}

    def _packed(self, hashes: dict[str, int]) -> _Row:
        return self._shared(tuple(hashes)), array("q", hashes.values()).tobytes()

    def look_at_values(self, position: int, record: Record) -> Iterator[Problem]:
        for name, value in record.items():
            if not isinstance(value, str) or len(value) > _LONGEST_NUMBER:
                continue
            if len(value) == 3 and value.isdecimal():
                self._hundreds[name] = value
            elif value.isalnum() or (value[:1].isalpha() and value[-1:].isalpha()):
                continue
            elif NUMERIC_DATE.match(value):
                self._note_habit(name, value)
            elif DAY_AFTER_YEAR.match(value):
                self._days_after_year[name] += 1
            elif "." not in value and "," not in value:
                continue
            elif _SHORTENED.fullmatch(value):
                detail = f"{name} is {quoted(value)}, as a spreadsheet shortens a long code. Keep that column as text."
                yield Problem(Code.LONG_NUMBER, detail, name)
            else:
                self._note_habit(name, value)
                self._note_separators(position, name, value)

    def _note_habit(self, name: str, value: str) -> None:
        if len(possible := possible_habits(value)) == 1:
            self._shown[name][possible[0]] += 1
            if possible == ["decimal_comma"] and "," in value:
                self._reasons.setdefault(name, value)
        elif possible:
            self._ambiguous[name] += 1

    def _note_separators(self, position: int, name: str, value: str) -> None:
        if _MAY_BE_THOUSANDS.fullmatch(value):
            self._points.append((position, name, value))
        elif _DECIMAL_COMMA.fullmatch(value) and not self._validator.format_of(name).states_separators:
            self._reasons.setdefault(None, value)
        elif _MILLIONS.fullmatch(value):
            self._reasons.setdefault(name, value)
        else:
            self._with_fractions.add(name)

    def habits(self) -> dict[str, Habit]:
        """A column that has shown two habits settles nothing. Call this once the whole table has been seen."""
        swapped: dict[str, Habit] = {
            name: "day_after_year" for name, count in self._days_after_year.items() if count > FEW
        }
        return swapped | {
            name: min(shown)
            for name, ambiguous in self._ambiguous.items()
            if len(shown := self._shown[name]) == 1
            # Where most commas have three digits after them, they rather separate thousands, and the others are slips.
            if "decimal_comma" not in shown or ambiguous <= 2 * shown.total()
        }

    def doubtful_points(self) -> Iterator[tuple[int, Problem]]:
        """Yield each doubt with its row's position. Call this once the whole table has been seen."""
        hundreds = {name: value for name, value in self._hundreds.items() if name not in self._with_fractions}
        for position, name, value in self._points:
            reason = self._reasons.get(name) or self._reasons.get(None) or hundreds.get(name)
            if reason and not self._validator.format_of(name).states_separators:
                detail = f"{name} is {quoted(value)}, read with a decimal point, but the table has {quoted(reason)}."
                remedy = 'If points separate its thousands, set DecimalSeparator to ",", and else to ".".'
                yield position, Problem(Code.DOUBTFUL_NUMBER, f"{detail} {remedy}", name)
