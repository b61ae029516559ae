"""A mapping's own `Formats`. Its records get plain numbers and ISO dates, which no entity's options can misread."""

from pydantic import TypeAdapter, ValidationError

from app.mapping.errors import BadMapping
from app.mapping.reports import Notes
from app.records.options import ColumnFormat
from app.records.problems import Problem, quoted
from app.records.values.conversion import to_number
from app.records.values.dates import date_text, read_date
from app.records.values.nulls import is_null

_OF_DATES = {"date_format", "time_zone"}
_OF_NUMBERS = {"decimal_separator", "thousands_separator", "currency", "divide"}
_FORMATS = TypeAdapter(dict[str, ColumnFormat])


def parse_formats(given: object, fields: set[str]) -> dict[str, ColumnFormat]:
    try:
        formats = _FORMATS.validate_python(given or {})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise BadMapping(f"{'.'.join(map(str, ('Formats', *error['loc'])))}: {error['msg']}.") from None
    for name, form in formats.items():
        stated = form.model_fields_set - {"null_values"}
        if name not in fields:
            raise BadMapping(f"Formats names {quoted(name)}, which is no field of Mappings.")
        if not (stated <= _OF_DATES or stated <= _OF_NUMBERS):
            raise BadMapping(f"Formats of {quoted(name)} takes NullValues, and the options of a date or of a number.")
    return formats


def read_as(form: ColumnFormat, value: object, notes: Notes) -> object:
    name, doubts = notes.field or "", list[Problem]()
    if is_null(value, form):
        return ""
    if form.model_fields_set & _OF_DATES:
        value = date_text(read_date(value, name, form, doubts)) + ("Z" if form.time_zone else "")
    elif form.model_fields_set & _OF_NUMBERS:
        value = to_number(value, name, form, None, doubts)
    for doubt in doubts:
        notes.warn(doubt.code, doubt.detail)
    return value
