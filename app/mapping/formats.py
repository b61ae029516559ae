"""A mapping's own `Formats`, which go before the entity's. Its records get what the entity's options read rightly."""

from pydantic import TypeAdapter, ValidationError

from app.mapping.errors import BadMapping
from app.mapping.reports import Notes
from app.records.options import ColumnFormat
from app.records.problems import Problem, quoted
from app.records.values.conversion import to_number
from app.records.values.dates import date_text, read_date
from app.records.values.nulls import is_null
from app.records.values.numbers import without_currency

_OF_DATES = {"date_format", "time_zone"}
_SEPARATORS = {"decimal_separator", "thousands_separator"}
_OF_NUMBERS = {*_SEPARATORS, "currency", "divide"}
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


def before(own: ColumnFormat, of_entity: ColumnFormat) -> ColumnFormat:
    """The entity's options fill in what `own` leaves open."""
    inherited = of_entity.model_fields_set & _inheritable(own.model_fields_set)
    options = {name: getattr(of_entity, name) for name in inherited}
    options |= {name: getattr(own, name) for name in own.model_fields_set}
    if own.divide and of_entity.divide:  # Delivery will divide by the entity's number too, so that is made up for.
        options["divide"] = own.divide / of_entity.divide
    return ColumnFormat.model_construct(**options)


def _inheritable(stated: set[str]) -> set[str]:
    """A format is of a date or of a number, and inherits only the options of its kind."""
    if stated & _OF_DATES:
        return {"null_values", *_OF_DATES}
    if stated & _SEPARATORS:  # The two separators go together, so stating either shuts out both of the entity's.
        return {"null_values", "currency"}
    if stated & _OF_NUMBERS:
        return {"null_values", "currency", *_SEPARATORS}
    return {"null_values"}


def read_as(form: ColumnFormat, value: object, notes: Notes) -> object:
    name, stated, doubts = notes.field or "", form.model_fields_set, list[Problem]()
    if is_null(value, form):
        return ""
    if stated & _OF_DATES:
        value = date_text(read_date(value, name, form, doubts)) + ("Z" if form.time_zone else "")
    elif stated & _OF_NUMBERS - {"currency"}:
        value = to_number(value, name, form, None, doubts)
    elif form.currency and isinstance(value, str):
        value = without_currency(value, form)  # It stays text, so that the table's other rows decide its separators.
    for doubt in doubts:
        notes.warn(doubt.code, doubt.detail)
    return value
