"""A table's key: the columns that are named like one, and whose values tell its rows apart."""

from collections.abc import Sequence
from itertools import combinations

from app.records.fields import plain_name
from app.records.problems import quoted
from app.suggest.links import link_columns
from app.suggest.names import KEY_WORDS, without, words
from app.suggest.tables import SourceColumn, SourceTable

_NEARLY_ALL = 0.9  # A few repeated or empty keys are bad rows, and do not make another column the key.
_COUNTS_LINES = {"line", "item", "position", "pos", "sequence", "seq", "row", "index", "variant", "version"}
_NATURAL = (("email",), ("email", "address"), ("user", "name"), ("slug",), ("name",))
_NEVER_SHARED = ("id", "key", "uuid", "guid")
_NO_KEYS = {"postal", "phone", "fax", "mobile", "house", "street", "area"}
_HAVE_CODES = ("product", "book", "item", "article")
_MOST_PARTS_TRIED = 8
_FEW = 10


def find_own_key(table: SourceTable) -> None:
    """Other tables can link only to such a key, so it is found before the links are."""
    columns, stated = table.columns, table.options.key_fields or table.chosen_key or table.declared.key
    named = [it for it in columns.values() if plain_name(it.name).lstrip("_") == plain_name(f"GUID{table.entity}")]
    if stated and all(name in columns for name in stated):
        table.key = [columns[name] for name in stated]
    elif _is_part_of_a_parent(table):
        table.key = named[:1] or _single(table)
    else:
        table.key = named[:1] or _single(table) or _first(table) or _natural(table)


def complete_key(table: SourceTable) -> None:
    """A key of several columns is mostly made of links, so it is found after those."""
    table.key = table.key or _composite(table)
    if not table.key:
        table.notes.append("No column is surely the key, so it is not loaded until you choose one that never changes.")
    elif (others := table.rows - _distinct(table.key)) > 0:
        table.notes.append(f"The key is empty or repeated in {others:,} of the {table.rows:,} rows.")


def _distinct(columns: Sequence[SourceColumn]) -> int:
    return len({row for row in zip(*(column.rows for column in columns), strict=True) if all(row)})


def _tells_apart(table: SourceTable, *columns: SourceColumn) -> bool:
    return _distinct(columns) >= min(table.rows * _NEARLY_ALL, max(table.rows - 2, table.rows * 0.75))


def _counts_rows(column: SourceColumn) -> bool:
    """A column `#` or `No.` that counts from 1 gives other numbers to the same rows once one of them has gone."""
    is_bare = not without(column.words, ("number", "row", "line", "index"))
    return is_bare and len(column.counts) > 3 and all(text == str(at) for at, text in enumerate(column.counts, 1))


def _may_be_key(table: SourceTable, column: SourceColumn) -> bool:
    is_unique = _distinct([column]) == table.rows > _FEW
    return column.has_key_word and is_unique and _NO_KEYS.isdisjoint(column.words) and not _counts_rows(column)


def _parents(table: SourceTable) -> set[str]:
    return {words(column.name)[-1] for column in (link_columns(table.schema) if table.schema else ())}


def _is_part_of_a_parent(table: SourceTable) -> bool:
    return not _parents(table).isdisjoint(words(table.entity)[:-1])


def _single(table: SourceTable) -> list[SourceColumn]:
    """In a table of lines, `order_id` and `sku` name parents, and `line_no` counts within one."""
    own, found = words(table.entity), []
    has_foreign_codes = _is_part_of_a_parent(table) or not _parents(table).isdisjoint(_HAVE_CODES)
    for column in table.columns.values():
        about = without(column.words, KEY_WORDS)
        word = "".join(without(column.words, table.own_words)).removeprefix("".join(own))
        is_bare = (
            not about
            or (len(column.words) == 1 and word in KEY_WORDS)
            or not without(about, (*own[-1:], *words(table.name)[-1:]))
        )
        is_own = is_bare or not (without(own, about) and without(words(table.name), about))
        may_be_a_parents = is_bare and has_foreign_codes and word not in _NEVER_SHARED
        is_named_as_key = word in KEY_WORDS and is_own and not may_be_a_parents
        if is_named_as_key and not _counts_rows(column) and _tells_apart(table, column):
            found.append((KEY_WORDS.index(word), column))
    return [min(found, key=lambda pair: pair[0])[1]] if found else []


def _composite(table: SourceTable) -> list[SourceColumn]:
    """Its parts are named in the entity's name, as in `OrderLine`, or count the lines of such a part."""
    own = (*words(table.entity), *words(table.name), *_COUNTS_LINES)
    parts = [
        it for it in table.columns.values() if it.has_key_word or it.name in table.used or not without(it.words, own)
    ]
    named = [it for it in parts if without(it.words, KEY_WORDS) and not without(it.words, (*own, *KEY_WORDS))]
    for some in (named, parts[:_MOST_PARTS_TRIED]):
        for size in (2, 3):
            fitting = [
                choice for choice in combinations(some[:_MOST_PARTS_TRIED], size) if _tells_apart(table, *choice)
            ]
            if fitting and some is named:
                return list(max(fitting, key=_distinct))
            if len(exact := [choice for choice in fitting if _distinct(choice) == table.rows]) == 1:
                names = " and ".join(quoted(part.name) for part in exact[0])
                table.notes.append(f"The key is {names} together. Check that no later file has such rows twice.")
                return list(exact[0])
    return []


def _first(table: SourceTable) -> list[SourceColumn]:
    """Exports begin with their key, whatever they call it."""
    first = next(iter(table.columns.values()))
    if not (_may_be_key(table, first) and _parents(table).isdisjoint(first.words) and without(first.words, KEY_WORDS)):
        return []
    table.notes.append(f"The key is {quoted(first.name)}, the first column. Check that it never changes or repeats.")
    return [first]


def _natural(table: SourceTable) -> list[SourceColumn]:
    has_ids = any(_may_be_key(table, it) for it in table.columns.values())
    for name in () if has_ids else _NATURAL:
        for column in table.columns.values():
            if (without(column.words, table.own_words) or ("name",)) == name and _distinct([column]) == table.rows:
                note = f"The key is {quoted(column.name)}, for want of an ID. A change to it makes a new row."
                table.notes.append(note)
                return [column]
    return []
