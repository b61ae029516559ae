"""The names in options and mappings that a schema does not have. Each fault is a code and a detail."""

import difflib
from collections.abc import Iterable, Iterator

from app.records.codes import Code
from app.records.fields import Fields, Reference, is_plain_word, is_redirect, plain_name
from app.records.options import AdapterOptions
from app.records.problems import BadRecord, quoted
from app.records.schema import Schema
from app.records.values.marshaling import Marshaler, check_formats
from app.records.values.matching import MatchRules, match_column

Fault = tuple[str, str]


def in_options(schema: Schema, options: AdapterOptions, own: AdapterOptions, system: str) -> list[Fault]:
    """`own` are the entity's own options. Those that it inherits may also name the columns of other entities."""
    named = {
        "MatchFields": options.match_fields,
        "WritableFields": options.writable_fields or (),
        "Formats": [name for name in own.formats if plain_name(name) != plain_name(options.version_field or "Version")],
        "DateFields": own.date_fields,
        **{f"References.{name}": [link.column or f"ID{link.entity}"] for name, link in own.references.items()},
    }
    unknown = [fault for option, names in named.items() for fault in _unknown(schema, option, names)]
    try:
        if not unknown:
            check_formats(schema, own.formats, options.version_field)
            MatchRules.of(schema, options, system)
    except BadRecord as bad:
        return [(bad.problem.code, bad.problem.detail)]
    return unknown


def in_match_field(schema: Schema, name: str | None) -> list[Fault]:
    if name is None:
        return []
    try:
        match_column(schema, name, "MatchField")
    except BadRecord as bad:
        return list(_unknown(schema, "MatchField", [name])) or [(bad.problem.code, bad.problem.detail)]
    return []


def in_fields(schema: Schema, options: AdapterOptions, names: Iterable[str]) -> tuple[list[Fault], list[Reference]]:
    """`names` are the fields that a mapping gives its records. The references among them are returned too."""
    marshaler, fields = Marshaler(schema, options), Fields(schema.entity, options)
    faults, references = list[Fault](), list[Reference]()
    names = list(dict.fromkeys(names))
    redirected = {plain_name(name).removeprefix("_dest_") for name in names if is_redirect(name)}
    for name in (name for name in names if plain_name(name) not in redirected):
        try:
            warnings, found = marshaler.foresee(name)
        except BadRecord as bad:
            faults.append((bad.problem.code, bad.problem.detail))
            continue
        references += found
        if any(warning.code == Code.UNKNOWN_FIELD for warning in warnings):
            reference = fields.reference(name)
            lack = f"has no column {reference.column} for the reference" if reference else "has no column"
            faults.append(("unknown_field", f"{schema.entity} {lack} {quoted(name)}.{_hint(schema, name)}"))
    return faults, references


def _unknown(schema: Schema, option: str, names: Iterable[str]) -> Iterator[Fault]:
    for name in names:
        if plain_name(name) not in schema.columns:
            detail = f"{option} names the column {quoted(name)}, which {schema.entity} does not have."
            yield "unknown_column", detail + _hint(schema, name)


def _hint(schema: Schema, name: str) -> str:
    links = (f"GUID{column[2:]}" for column in schema.writable if column.startswith("ID"))
    is_reference = plain_name(name).lstrip("_").startswith("guid") and not is_plain_word(name)
    known = {plain_name(field): field for field in ((*links, schema.guid_name) if is_reference else schema.writable)}
    close = difflib.get_close_matches(plain_name(name), known, 1)
    return f" Did you mean {known[close[0]]}?" if close else ""
