"""Doubts that only a table's other rows can raise: a key that comes again, and a point that may separate thousands."""

import re
from collections.abc import Iterator

from app.files.large_dict import LargeDict
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import Place, Problem, quoted
from app.records.validation import RecordValidator

_MAY_BE_THOUSANDS = re.compile(r"\D{0,4}[1-9][0-9]{0,2}\.[0-9]{3}\D{0,4}")
_DECIMAL_COMMA = re.compile(r"\D{0,4}([0-9]+|[0-9]{1,3}(\.[0-9]{3})+),[0-9]{1,2}\D{0,4}")
_MILLIONS = re.compile(r"-?[1-9][0-9]{0,2}(\.[0-9]{3}){2,}")
_LONGEST_NUMBER = 30


class TableChecks:
    """Each instance sees one entity's records from one table."""

    def __init__(self, validator: RecordValidator) -> None:
        self._validator = validator
        # A key's hash maps to the place of its last row, and the hashes of that row or of its single values.
        self._seen = LargeDict[tuple[Place | str | None, int | dict[str, int]]]()
        self._contradicted: set[int] = set()
        # A field maps to a whole number of its own that would have a point if it were any larger.
        self._hundreds: dict[str, str] = {}
        self._with_fractions: set[str] = set()
        self._points: list[tuple[int, str, str]] = []
        self._reasons: dict[str | None, str] = {}  # The reason under None bears on all fields.

    def repeated_key(self, key: str, record: Record, place: Place | str | None) -> Problem | None:
        values = {name: value.strip() if isinstance(value, str) else repr(value) for name, value in record.items()}
        now: int | dict[str, int] = hash(tuple(values.items()))
        if self._validator.may_keep_blanks:  # Then a row may add to an earlier one without contradicting it.
            now = {name: hash(text) for name, text in values.items() if text or not self._validator.keeps_blank(name)}
        earlier_place, earlier = self._seen.get(hash(key), (None, now))
        if isinstance(now, dict) and isinstance(earlier, dict):
            is_other, now = any(earlier.get(name, value) != value for name, value in now.items()), earlier | now
        else:
            is_other = now != earlier
        self._seen[hash(key)] = (place, now)
        if not is_other and hash(key) not in self._contradicted:
            return None
        self._contradicted.add(hash(key))  # Its further rows replace this one, and must carry the warning on.
        detail = f"The key {quoted(key)} is in {earlier_place} too, and its rows differ. The last one wins."
        remedy = 'Give each row its own key. If blank cells mean "as above", set OnBlank to "keep".'
        return Problem(Code.REPEATED_KEY, f"{detail} {remedy}")

    def note_numbers(self, position: int, record: Record) -> None:
        for name, value in record.items():
            if not isinstance(value, str) or len(value) > _LONGEST_NUMBER:
                continue
            if "." not in value and "," not in value:
                if len(value) == 3 and value.isdecimal():
                    self._hundreds[name] = value
            elif _MAY_BE_THOUSANDS.fullmatch(value):
                self._points.append((position, name, value))
            elif _DECIMAL_COMMA.fullmatch(value) and not self._validator.format_of(name).states_separators:
                self._reasons.setdefault(None, value)
            elif _MILLIONS.fullmatch(value):
                self._reasons.setdefault(name, value)
            else:
                self._with_fractions.add(name)

    def doubtful_points(self) -> Iterator[tuple[int, Problem]]:
        """Yield each doubt with its row's position. Call this once the whole table has been seen."""
        hundreds = {name: value for name, value in self._hundreds.items() if name not in self._with_fractions}
        for position, name, value in self._points:
            reason = self._reasons.get(name) or self._reasons.get(None) or hundreds.get(name)
            if reason and not self._validator.format_of(name).states_separators:
                detail = f"{name} is {quoted(value)}, read with a decimal point, but the table has {quoted(reason)}."
                remedy = 'If points separate its thousands, set DecimalSeparator to ",", and else to ".".'
                yield position, Problem(Code.DOUBTFUL_NUMBER, f"{detail} {remedy}", name)
