"""A nightly export is damaged in one way or in two. `DAMAGE_SEEDS=200` tries more pairs."""

import os
from copy import deepcopy
from itertools import cycle
from random import Random

import pytest

from tests.lab.nights import FIELDS, LINKS, MAPPINGS, as_csv, as_meant, first_night, in_meadow, next_night, send

SEEDS = int(os.environ.get("DAMAGE_SEEDS", "12"))


def blank_column(tables, entity, chance):
    column = chance.choice(list(FIELDS[entity].values()))
    tables[entity] = [row | {column: ""} for row in tables[entity]]


def blank_flag(tables, entity, chance):
    tables["Customer"] = [row | {"active": ""} for row in tables["Customer"]]


def null_column(tables, entity, chance):
    column, mark = chance.choice(list(FIELDS[entity].values())), chance.choice(["NULL", "\\N"])
    tables[entity] = [row | {column: mark} for row in tables[entity]]


def renumbered_keys(tables, entity, chance):
    tables[entity] = [row | {"id": f"10{row['id']:0>2}"} for row in tables[entity]]


def renumbered_keys_and_links(tables, entity, chance):
    renumbered_keys(tables, entity, chance)
    for child, column, _ in (link for link in LINKS if link[2] == entity):
        tables[child] = [row | {column: f"10{row[column]:0>2}"} for row in tables[child]]


def keys_as_decimals(tables, entity, chance):
    tables[entity] = [row | {"id": f"{row['id']}.0"} for row in tables[entity]]


def repeated_key(tables, entity, chance):
    kept, other = chance.sample(tables[entity][:40], 2)
    tables[entity].insert(chance.randrange(40), other | {"id": kept["id"]})


def lost_parent(tables, entity, chance):
    child, column, parent = chance.choice(LINKS)
    lost = chance.choice(tables[child][:20])[column]
    tables[parent] = [row for row in tables[parent] if row["id"] != lost]


def swapped_columns(tables, entity, chance):
    tables["Customer"] = [row | {"name": row["email"], "email": row["name"]} for row in tables["Customer"]]


def one_column_sorted(tables, entity, chance):
    column = next(iter(FIELDS[entity].values()))
    values = sorted(row[column] for row in tables[entity])
    tables[entity] = [row | {column: value} for row, value in zip(tables[entity], values, strict=True)]


def decimal_commas(tables, entity, chance):
    tables["Order"] = [row | {"total": row["total"].replace(".", ",")} for row in tables["Order"]]


def day_first_dates(tables, entity, chance):
    tables["Order"] = [row | {"placed": "/".join(reversed(row["placed"].split("-")))} for row in tables["Order"]]


def tax_added(tables, entity, chance):
    for row in tables["Order"]:
        row["total"] = f"{float(row['total'].replace(',', '.')) * 1.19:.2f}"


def filled_down(tables, entity, chance):
    column = chance.choice(list(FIELDS[entity].values()))
    tables[entity] = [row | {column: tables[entity][0][column]} for row in tables[entity]]


def made_up_people(tables, entity, chance):
    others = cycle(first_night(chance)["Customer"])
    tables["Customer"] = [next(others) | {"id": row["id"]} for row in tables["Customer"]]


def renamed_header(lines, chance):
    names = lines[0].split(",")
    names[chance.randrange(len(names))] += "_2"
    return [",".join(names), *lines[1:], ""]


def cut_at_a_line_end(lines, chance):
    return [*lines[: -chance.choice([8, 9, 30, len(lines) - 1])], ""]


def cut_within_a_line(lines, chance):
    last = lines[end := len(lines) - chance.randint(8, 20)]
    return [*lines[:end], last[: chance.randrange(1, len(last) or 2)]]


def total_row(lines, chance):
    return [*lines, "Total" + "," * lines[0].count(",") + "1650.00", ""]


def lost_cell(lines, chance):
    cells = lines[at := chance.randrange(len(lines))].split(",")
    return [*lines[:at], ",".join([cells[0], *cells[2:]]), *lines[at + 1 :], ""]


TO_ROWS = [
    *(blank_column, blank_flag, null_column, renumbered_keys, renumbered_keys_and_links, keys_as_decimals),
    *(repeated_key, lost_parent, swapped_columns, one_column_sorted, decimal_commas, day_first_dates),
    *(tax_added, filled_down, made_up_people),
]
TO_LINES = [renamed_header, total_row, lost_cell, cut_at_a_line_end, cut_within_a_line]


def damaged(tables, damages, chance):
    """Most pairs meet in one table, where each can hide the other."""
    tables, first = deepcopy(tables), chance.choice(list(tables))
    places = [(damage, chance.choice([first, first, first, *tables])) for damage in damages]
    print([(damage.__name__, entity) for damage, entity in places])
    for damage, entity in (place for place in places if place[0] in TO_ROWS):
        damage(tables, entity, chance)
    files = {entity: as_csv(rows) for entity, rows in tables.items()}
    for damage, entity in sorted(
        (place for place in places if place[0] in TO_LINES), key=lambda place: TO_LINES.index(place[0])
    ):
        lines = files[entity].splitlines()
        files[entity] = "\n".join(damage(lines, chance)) if len(lines) > 20 else files[entity]
    return files


def good_night(bridge, lab, tables):
    run = send(bridge, {entity: as_csv(rows) for entity, rows in tables.items()})
    left = [f"{entity} {row['key']}: {row['problem']}" for entity in tables for row in bridge.buffer(entity)]
    assert not left, "\n".join(left[:5])
    assert run["state"] == "succeeded"
    assert in_meadow(lab) == as_meant(tables)


def three_nights(bridge, lab, damages, chance):
    monday = first_night(chance)
    tuesday = next_night(monday, chance)
    good_night(bridge, lab, monday)

    send(bridge, damaged(tuesday, damages, chance))

    before, meant, found = as_meant(monday), as_meant(tuesday), in_meadow(lab)
    assert found.keys() - before.keys() - meant.keys() == set(), "Rows were made that the source never had."
    assert (before.keys() & meant.keys()) - found.keys() == set(), "Rows were deleted that the source still has."
    for name, row in found.items():
        for column, value in row.items():
            known = [night[name][column] for night in (before, meant) if name in night]
            is_unfilled = name not in before and value in ("", "0.00", "the ID 0")  # A new row loses nothing by that.
            assert value in known or is_unfilled, f"{name} has {value!r} in {column}, and not one of {known}."
    good_night(bridge, lab, next_night(tuesday, chance))


@pytest.mark.slow
@pytest.mark.parametrize("damage", [*TO_ROWS, *TO_LINES])
def test_one_damage_spoils_nothing_and_the_next_good_night_clears_up(serve, lab, damage):
    three_nights(serve(Mappings=MAPPINGS), lab, [damage], Random(damage.__name__))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(50, 50 + SEEDS))
def test_two_damages_spoil_nothing_and_the_next_good_night_clears_up(serve, lab, seed):
    chance = Random(seed)
    three_nights(serve(Mappings=MAPPINGS), lab, chance.sample([*TO_ROWS, *TO_LINES], 2), chance)


def test_ordinary_nights_have_no_hold(serve, lab):
    bridge, chance = serve(Mappings=MAPPINGS), Random(0)
    tables = first_night(chance)
    for _ in range(5):
        good_night(bridge, lab, tables)
        tables = next_night(tables, chance)
