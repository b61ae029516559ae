"""Which column of a table fills which of Meadow's. The names must agree, and the values must fit."""

from collections.abc import Callable

from app.records.fields import plain_name
from app.records.options import loose_name
from app.records.problems import quoted
from app.records.schema import Column
from app.suggest.links import link_columns
from app.suggest.names import Words, are_same, nearest, without, words
from app.suggest.tables import SourceColumn, SourceTable
from app.suggest.values import MOSTLY, fit

# Beside the word on the left, those on the right add nothing.
_IMPLIED = {
    "email": ("address",),
    "phone": ("number",),
    "fax": ("number",),
    "currency": ("code",),
    "price": ("unit",),
    "name": ("full", "display"),
    "stock": ("unit", "quantity", "level"),
    "total": ("amount",),
    "active": ("flag",),
}
_OF_MONEY = {"amount", "balance", "total", "price", "fee", "tax", "subtotal"}
_OF_ITS_DATE = ("date", "time", "placed", "issued", "ordered")


def find_columns(table: SourceTable) -> None:
    """The surest kind of likeness goes first. Where two columns are equally alike, neither is taken."""
    assert table.schema is not None
    links = link_columns(table.schema)
    targets = [column for column in table.schema.writable.values() if column not in links]
    likenesses: list[Callable[[SourceColumn, Column], bool]] = [
        lambda source, target: loose_name(source.name) == loose_name(target.name),
        lambda source, target: are_same(source.words, words(target.name)),
        lambda source, target: are_same(_core(source.words, target, table), _core(words(target.name), target, table)),
    ]
    tried = set[str]()
    for is_like in likenesses:
        sources = [it for it in table.columns.values() if it.name not in table.used | tried]
        pairs = [
            (it, target) for target in targets if target.name not in tried for it in sources if is_like(it, target)
        ]
        for source, target in (pair for pair in pairs if pair[1].name not in table.filled):
            if sum(other is source or its is target for other, its in pairs) == 1:
                _take_if_it_fits(table, source, target)
                tried.update((source.name, target.name))
    for target in targets:
        if target.name not in table.filled and _core(words(target.name), target, table) == ("name",):
            _find_name(table, target)
    _pass_on_our_own_fields(table)
    left = [name for name in table.columns if name not in table.used]
    for target in (it for it in (*targets, *links) if it.name not in table.filled | tried):
        hint = nearest(target.name.removeprefix("ID"), left)
        table.notes.append(f"{target.name} is left out." + (f" The nearest name is {quoted(hint)}." if hint else ""))
    if left := [name for name in left if name not in (part.name for part in table.key)]:
        table.notes.append(f"Not used: {', '.join(map(quoted, left))}.")


def _core(name: Words, target: Column, table: SourceTable) -> Words:
    """Take out the entity's own name, and the words that the others or the column's type imply."""
    starts = [own for own in table.own_words if len(own) > 3]
    bare = (
        next((word[len(it) :] for it in starts if word.startswith(it) and len(word) > len(it) + 3), word)
        for word in name
    )
    core = without(bare, table.own_words)
    if target.kind == "date":
        return without(core, _OF_ITS_DATE) or (("date",) if core else ())
    if target.kind == "text" and len(core) > 1 and core[-1] == "name" and core[0] not in ("first", "last", "user"):
        return without(core, _IMPLIED["name"])
    implied = [more for word in core for more in _IMPLIED.get(word, ())]
    is_the_things_name = target.kind == "text" and (bool(core) or are_same(name, words(table.entity)))
    return without(core, implied) or (("name",) if is_the_things_name else ())


def _take_if_it_fits(table: SourceTable, source: SourceColumn, target: Column) -> None:
    found, name = fit(source, target, table.options), quoted(source.name)
    if found.share < MOSTLY:
        table.notes.append(f"{target.name} is left out, since only {found.share:.0%} of the values of {name} fit it.")
        return
    if _may_be_cents(table, source, target):
        remedy = "If they are cents, give it the format Divide, or a formula."
        table.notes.append(f"{target.name} is left out, since {name} has only whole numbers. {remedy}")
        return
    table.take(target.name, target.name, source.template, source)
    if found.options:
        table.formats[target.name] = found.options
    if found.ambiguous:
        option = "DateFormat" if target.kind == "date" else "DecimalSeparator"
        table.notes.append(f"{quoted(found.ambiguous)} in {name} has two readings. Give {target.name} a {option}.")


def _may_be_cents(table: SourceTable, source: SourceColumn, target: Column) -> bool:
    """Payment services export an amount in its smallest unit, beside a column that has its currency."""
    is_amount = target.kind == "decimal" and not _OF_MONEY.isdisjoint(source.words)
    has_currency = any("currency" in column.words for column in table.columns.values())
    return is_amount and has_currency and all(value.lstrip("-").isdecimal() for value in source.counts)


def _find_name(table: SourceTable, target: Column) -> None:
    """With both a person's and a company's name, it is not sure whose is wanted."""
    by_words = {without(column.words, table.own_words): column for column in table.columns.values()}
    first, last = by_words.get(("first", "name")), by_words.get(("last", "name"))
    others = [name for name, it in by_words.items() if it not in (first, last) and {"company", "name"} & set(name)]
    if (company := by_words.get(("company", "name"))) and not (first or last):
        _take_if_it_fits(table, company, target)
    elif first and last and not others:
        formula = f"JOIN(' ', TRIM({first.in_formula}), TRIM({last.in_formula}))"
        table.take(target.name, target.name, {"Formula": formula}, first, last)


def _pass_on_our_own_fields(table: SourceTable) -> None:
    """The options may name fields that are no columns, and a table of records may have deletes."""
    options, are_records = table.options, any(plain_name(it.name).startswith("guid") for it in table.key)
    for name in (*options.key_fields, options.version_field, *(["Deleted"] if are_records else ())):
        if name in table.columns and name not in table.fields:
            table.take(name, name, table.columns[name].template, table.columns[name])
