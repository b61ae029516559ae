"""Which column of a table refers to which parent.

Small whole numbers are found among almost any table's keys, so values alone prove a link only if they are unusual.
"""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from app.records.fields import Fields
from app.records.problems import quoted
from app.records.schema import Column, Schema
from app.suggest.names import KEY_WORDS, are_same, without, words
from app.suggest.tables import MOST_ROWS, SourceColumn, SourceTable

_MOSTLY, _NEARLY_ALL = 0.5, 0.9
_SMALL_NUMBER = re.compile(r"-?[0-9]{1,4}")
_PEOPLE = {"employee", "staff", "person", "user"}


class _Candidate(NamedTuple):
    """A higher `rank` is surer."""

    rank: int
    target: str
    source: SourceColumn
    entity: str


def link_columns(schema: Schema) -> list[Column]:
    return [it for it in schema.writable.values() if it.kind == "integer" and re.match("ID[A-Z]", it.name)]


def field_for(column: str, entity: str) -> str:
    return f"GUID{entity}" if column == f"ID{entity}" else f"_Dest_IDEntity_{column}_Via_Key{entity}"


def parent_named_by(column: str, table: SourceTable, entities: Collection[str]) -> str | None:
    """`entities` are those that Meadow is known to have."""
    for option in table.options.references.values():
        if (option.column or f"ID{option.entity}") == column:
            return option.entity
    if ends := [entity for entity in entities if column.endswith(entity)]:
        return max(ends, key=len)
    people = [entity for entity in entities if _PEOPLE.intersection(words(entity)[-1:])]
    if words(column) == ("id", "manager") and (table.entity in people or len(people) == 1):
        return table.entity if table.entity in people else people[0]
    return table.entity if words(column) == ("id", "parent") else None


def find_links(table: SourceTable, tables: Sequence[SourceTable], entities: Collection[str]) -> None:
    assert table.schema is not None
    targets, fields = [column.name for column in link_columns(table.schema)], Fields(table.entity, table.options)
    for source in table.columns.values():  # A table of records names its references as we do.
        if (reference := fields.reference(source.name)) and reference.column in targets:
            table.take(source.name, reference.column, source.template, source)
    named = {target: parent_named_by(target, table, entities) for target in targets}
    found = [
        candidate
        for target, entity in named.items()
        for source in table.columns.values()
        for candidate in _candidates(table, source, target, entity, tables)
    ]
    for rank in sorted({candidate.rank for candidate in found}, reverse=True):
        open_ = {
            it for it in found if it.rank == rank and it.target not in table.filled and it.source.name not in table.used
        }
        for best in sorted(open_, key=lambda it: targets.index(it.target)):
            if sum(it.target == best.target or it.source is best.source for it in open_) == 1:
                table.take(field_for(best.target, best.entity), best.target, best.source.template, best.source)
                if all(other.entity != best.entity for other in tables):
                    table.notes.append(
                        f"{quoted(best.source.name)} is taken for a key of {best.entity}, by its name alone. "
                        f"A row waits until this system has delivered that {best.entity}."
                    )


def _candidates(
    table: SourceTable, source: SourceColumn, target: str, entity: str | None, tables: Sequence[SourceTable]
) -> list[_Candidate]:
    said, wanted = without(source.words, KEY_WORDS), words(target)[1:]
    is_so_named = are_same(said, wanted) or "".join(source.words) in (f"{''.join(wanted)}{it}" for it in KEY_WORDS)
    parents = [it for it in tables if it.schema and entity in (None, it.entity)]
    if entity and not parents:
        return [_Candidate(3, target, source, entity)] if is_so_named and source.has_key_word else []
    found = []
    for parent in parents:
        if len(parent.key) != 1 or parent.key[0] is source:
            continue
        is_declared = table.declared.links.get(source.name) == (parent.name, parent.key[0].name)
        if source.name in table.declared.links and not is_declared:
            continue
        if not is_declared and _names_another_column(source, parent):
            continue
        share = _share(source, parent)
        is_proven = is_declared or (share >= _NEARLY_ALL and not all(map(_SMALL_NUMBER.fullmatch, source.counts)))
        has_values = is_proven or (entity is not None and share >= _MOSTLY)
        role, wanted_role = parent.role(source.words), parent.role(wanted)
        names_parent = bool(said) and not role
        if has_values and (is_so_named or (names_parent and not wanted_role) or are_same(role, wanted_role)):
            found.append(_Candidate(3, target, source, parent.entity))
        elif has_values and source.has_key_word and without(role, wanted_role) != role:
            found.append(_Candidate(2, target, source, parent.entity))
        elif is_proven and entity and not (role and wanted_role):
            found.append(_Candidate(1, target, source, parent.entity))
    return found


def _names_another_column(source: SourceColumn, parent: SourceTable) -> bool:
    """`customer_number` has the values of the parent's `number`, even if they happen to be among its IDs."""
    key_words = [word for word in source.words if word in KEY_WORDS]
    alike = [it for it in parent.columns.values() if list(without(it.words, parent.own_words)) == key_words]
    return bool(key_words and alike) and parent.key[0] not in alike


def _share(source: SourceColumn, parent: SourceTable) -> float:
    """Say how many of the values are the parent's keys. Where that cannot be known, only a name can decide."""
    keys, values = parent.key[0].numbers, source.counts
    if not values or parent.rows + parent.bad_rows >= MOST_ROWS:
        return max(_MOSTLY, sum(value in keys for value in values) / (len(values) or 1))
    return sum(count for value, count in values.items() if value in keys) / values.total()
