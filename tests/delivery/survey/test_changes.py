"""The next night's file blanks, moves or cuts what the last one delivered."""

import re

import pytest

from tests.ingest.files.posting import upload
from tests.lab.bridge import counts
from tests.lab.customers import CONFIG, NO_EMAILS, SIXTY, held, night, post, stored, table
from tests.lab.typed_rows import BY_EMAIL, live, type_in


def loaded(serve, **options):
    bridge = serve(**CONFIG, **options)
    assert counts(night(bridge, SIXTY)) == {"created": 60}
    return bridge


def test_a_renamed_header_is_refused_with_its_name(serve, meadow):
    bridge = loaded(serve)

    response = upload(bridge, "Customer", "c.csv", table(SIXTY, "id,name,e-mail"), mapping="m")

    assert (response.status_code, bridge.buffer("Customer")) == (422, [])
    assert 'The nearest is "e-mail"' in response.json()["detail"]


def test_a_member_that_one_json_record_lacks_is_left_alone(serve, meadow):
    bridge = loaded(serve)

    bridge.post("Customer", [{"id": 1, "name": "Ann"}, {"id": 2, "name": "Bo", "email": None}], mapping="m")
    bridge.run()

    assert stored(meadow)[:2] == [("1", "Ann", "p1@example.com"), ("2", "Bo", "")]


@pytest.mark.parametrize("options", [{}, {"KeepRecords": False}])
def test_a_blank_column_is_held_until_the_next_good_file(serve, meadow, options):
    bridge = loaded(serve, **options)

    run = night(bridge, [*NO_EMAILS, ("61", "New", "new@example.com")])
    assert (run["state"], counts(run)) == ("partial", {"created": 1, "waiting": 60})
    assert (held(bridge), stored(meadow)[:60]) == ({"mass_clear": 60}, SIXTY)

    assert (night(bridge, SIXTY)["state"], bridge.buffer("Customer")) == ("succeeded", [])


@pytest.mark.parametrize(("blanked", "holds"), [(12, {}), (13, {"mass_clear": 13})])
def test_a_fifth_of_the_rows_may_be_blanked(serve, meadow, blanked, holds):
    bridge = loaded(serve)

    night(bridge, [*NO_EMAILS[:blanked], *SIXTY[blanked:]])

    assert held(bridge) == holds
    assert sum(not email for *_, email in stored(meadow)) == (0 if holds else blanked)


def test_blanks_count_together_however_they_are_split_over_posts_and_pages(serve, meadow):
    bridge = serve(**CONFIG)
    many = [(str(n), f"Person {n}", f"p{n}@example.com") for n in range(2500)]
    night(bridge, many)

    for start in range(0, 2500, 500):
        post(bridge, [(key, name, "" if int(key) % 4 else email) for key, name, email in many[start : start + 500]])
    bridge.run()

    assert (held(bridge), stored(meadow)) == ({"mass_clear": 1875}, many)


@pytest.mark.parametrize(
    "rows",
    [
        [(key, email, name) for key, name, email in [*SIXTY, ("61", "New", "new@example.com")]],
        [(str(int(key) + 1), name, email) for key, name, email in SIXTY],
    ],
    ids=["swapped columns", "keys that have moved by one"],
)
def test_values_that_have_moved_are_held_with_the_new_rows(serve, meadow, rows):
    bridge = loaded(serve)

    night(bridge, rows)

    assert (held(bridge), stored(meadow)) == ({"doubtful_change": len(rows)}, SIXTY)


def test_every_row_may_get_new_values(serve, meadow):
    bridge, edited = loaded(serve), [(key, name.upper(), f"new.{email}") for key, name, email in SIXTY]

    assert (counts(night(bridge, edited)), stored(meadow)) == ({"updated": 60}, edited)


def test_children_may_move_to_one_parent_but_not_trade_places(serve, meadow):
    bridge = loaded(serve)
    bridge.deliver("Order", [{"GUIDOrder": n, "GUIDCustomer": n} for n in range(1, 60)])

    traded = bridge.deliver("Order", [{"GUIDOrder": n, "GUIDCustomer": n + 1} for n in range(1, 60)])
    assert (counts(traded), held(bridge, "Order")) == ({"waiting": 59}, {"doubtful_change": 59})

    moved = bridge.deliver("Order", [{"GUIDOrder": n, "GUIDCustomer": 60} for n in range(1, 60)])
    assert counts(moved) == {"updated": 59}


def test_lost_leading_zeros_and_a_cut_last_cell_are_held(serve, meadow):
    bridge, rows = serve(**CONFIG), [("0", "00417", "zero@example.com"), *SIXTY]
    night(bridge, rows)

    upload(bridge, "Customer", "c.csv", table(rows).replace("00417", "417")[:-5], mapping="m")
    bridge.run()

    assert (held(bridge), stored(meadow)) == ({"doubtful_change": 2}, rows)


def test_a_blank_clears_only_what_its_key_has_written(serve, lab):
    bridge = serve(**BY_EMAIL)
    type_in(lab, "Customer", {"Email": "a@example.com", "Tier": "Gold"})

    tiers = []
    for number, tier in enumerate(["", "", "Silver", ""]):
        bridge.deliver("Customer", {"GUIDCustomer": 1, "Email": "a@example.com", "Name": f"N{number}", "Tier": tier})
        tiers += live(lab, "Name", "Tier")

    assert tiers == [("N0", "Gold"), ("N1", "Gold"), ("N2", "Silver"), ("N3", "")]
    assert bridge.reconcile() == []


@pytest.mark.parametrize("route", ["history", "guid-map"], ids=["erased", "forgotten"])
def test_a_null_clears_what_was_written_before_our_records_of_the_key_begin(serve, meadow, route):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "Ann", "Email": "a@example.com"})
    bridge.http.delete(f"{bridge.entity('Customer')}/{route}", params={"key": 1}).raise_for_status()
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "Anonymous"})

    bridge.deliver("Customer", {"GUIDCustomer": 1, "Email": None})

    assert stored(meadow) == [("1", "Anonymous", "")]


def test_a_small_files_cut_cell_is_held(serve, meadow):
    bridge = loaded(serve)

    upload(bridge, "Customer", "c.csv", table(SIXTY[:3])[:-5], mapping="m")
    bridge.run()

    assert (held(bridge), stored(meadow)) == ({"doubtful_change": 1}, SIXTY)


def test_a_hold_stores_no_delivered_value_where_none_may_be_kept(serve, meadow):
    bridge = loaded(serve, KeepRecords=False)

    night(bridge, NO_EMAILS)

    assert (held(bridge), "@example.com" in bridge.stored_text()) == ({"mass_clear": 60}, False)


AMOUNTS = [f"{n * 7919 % 997 + 100}.50" for n in range(60)]


@pytest.mark.parametrize(
    ("column", "values", "code"),
    [
        ("PlacedAt", ["0000-00-00 00:00:00"] * 60, "mass_clear"),
        ("PlacedAt", ["1970-01-01"] * 60, "mass_clear"),
        ("PlacedAt", [f"0024-01-{n % 28 + 1:02}" for n in range(60)], "doubtful_date"),
        ("Total", ["0"] * 60, "mass_clear"),
        ("Status", ["nan"] * 60, "mass_clear"),
        ("Total", [f"-{amount}" for amount in AMOUNTS], "doubtful_change"),
        ("Total", [amount.replace(".", "") for amount in AMOUNTS], "doubtful_change"),
        ("Total", [*AMOUNTS[1:], AMOUNTS[0]], "doubtful_change"),
        ("Status", [f"Café {n:02}" for n in range(60)], "doubtful_change"),
        ("Status", [f"CafÃ© {n:02} open" for n in range(60)], "doubtful_change"),
        ("Status", [f"Caf? {n:02} open" for n in range(60)], "doubtful_change"),
        ("Total", [f"{float(amount) + 1:.2f}" for amount in AMOUNTS], None),
        ("PlacedAt", [f"2024-01-{n % 28 + 2:02}" for n in range(60)], None),
        ("Status", ["closed"] * 60, None),
        ("Status", [f"Cafè {n:02} open" for n in range(60)], None),
    ],
)
def test_a_whole_column_may_change_unless_it_looks_damaged(serve, meadow, column, values, code):
    bridge = serve()
    orders = [
        {"GUIDOrder": n, "Total": AMOUNTS[n], "PlacedAt": f"2024-01-{n % 28 + 1:02}", "Status": f"Café {n:02} open"}
        for n in range(60)
    ]
    bridge.deliver("Order", orders)

    run = bridge.deliver("Order", [order | {column: value} for order, value in zip(orders, values, strict=True)])

    assert (counts(run), held(bridge, "Order")) == (({"waiting": 60}, {code: 60}) if code else ({"updated": 60}, {}))


def test_row_numbers_that_slip_late_in_a_file_are_held_with_the_last_keys_delete(serve, meadow):
    bridge = serve()
    values = [{"Total": AMOUNTS[n], "PlacedAt": f"2024-01-{n % 28 + 1:02}"} for n in range(60)]
    bridge.deliver("Order", [{"GUIDOrder": n, **row} for n, row in enumerate(values)])

    bridge.post("Order", [{"GUIDOrder": n, **row} for n, row in enumerate(values[:45] + values[46:])], snapshot=True)

    assert counts(bridge.run()) == {"unchanged": 45, "waiting": 15}


@pytest.mark.parametrize("spelling", [171, "171.0", "'0171"])
def test_a_code_that_was_taken_for_a_number_is_held_in_json_too(serve, meadow, spelling):
    bridge, others = serve(), [{"GUIDCustomer": n} for n in range(20)]
    bridge.deliver("Customer", [{"GUIDCustomer": "a", "Tier": "0171"}, *others])

    bridge.deliver("Customer", [{"GUIDCustomer": "a", "Tier": spelling}, *others])

    assert held(bridge) == {"doubtful_change": 1}


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ([(key, email, name) for key, name, email in SIXTY[:8]], "doubtful_change"),
        ([(f"{key}000", name, email) for key, name, email in SIXTY[:8]], "renumbered"),
    ],
)
def test_a_small_tables_moved_values_are_held_too(serve, meadow, rows, code):
    bridge = serve(**CONFIG)
    night(bridge, SIXTY[:8])

    night(bridge, rows)

    assert (held(bridge), stored(meadow)) == ({code: 8}, SIXTY[:8])


def test_a_flag_that_is_inverted_throughout_is_held(serve, meadow):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": n, "Active": n < 15} for n in range(20)])

    run = bridge.deliver("Customer", [{"GUIDCustomer": n, "Active": n >= 15} for n in range(20)])

    assert (counts(run), held(bridge)) == ({"waiting": 20}, {"doubtful_change": 20})


PAYER = "_Dest_IDEntity_IDBillingCustomer_Via_KeyCustomer"
ORDERS = [
    {
        "GUIDOrder": n,
        "Status": f"State {chr(65 + n // 6)}{chr(97 + n % 6)}",
        "Total": f"{1000 + 137 * n}",
        "PlacedAt": f"19{40 + n}-{1 + n % 5:02}-{7 + n % 6:02} 00:00:00",
        "GUIDCustomer": 1 + n % 5,
        PAYER: 6 + n % 4,
    }
    for n in range(30)
]
DAMAGE = {
    "a sign in brackets": lambda row, _: {"Total": f"({row['Total']})"},
    "a factor of 100 with separators": lambda row, _: {"Total": f"{int(row['Total']) * 100:,.2f}"},
    "cents as whole units": lambda row, _: {"Total": round(int(row["Total"]) / 100)},
    "shifted and recased": lambda _, above: {"Status": above["Status"].upper()},
    "shifted dates without their time": lambda _, above: {"PlacedAt": above["PlacedAt"][:10]},
    "shifted amounts with decimals": lambda _, above: {"Total": f"{above['Total']}.00"},
    "swapped links": lambda row, _: {"GUIDCustomer": row[PAYER], PAYER: row["GUIDCustomer"]},
    "a copy of another column": lambda row, _: {"Total": row["GUIDCustomer"]},
    "cut and recased": lambda row, _: {"Status": f"{row['Status'][:6].upper()}..."},
    "day and month swapped": lambda row, _: {"PlacedAt": re.sub(r"-(..)-(..)", r"-\2-\1", row["PlacedAt"])},
    "another century": lambda row, _: {"PlacedAt": f"20{row['PlacedAt'][2:]}"},
    "escaped text": lambda row, _: {"Status": row["Status"].replace(" ", "&#32;")},
}


def test_damage_is_held_in_any_notation_and_a_new_notation_alone_is_not(serve, meadow):
    bridge = loaded(serve)
    bridge.deliver("Order", ORDERS)

    for kind, damaged in DAMAGE.items():
        run = bridge.deliver("Order", [row | damaged(row, ORDERS[at - 1]) for at, row in enumerate(ORDERS)])
        assert (kind, counts(run), held(bridge, "Order")) == (kind, {"waiting": 30}, {"doubtful_change": 30})
        assert counts(bridge.deliver("Order", ORDERS)) == {"unchanged": 30}

    respelled = [row | {"Total": f"{row['Total']}.00", "PlacedAt": row["PlacedAt"][:10]} for row in ORDERS]
    assert counts(bridge.deliver("Order", respelled)) == {"updated": 30}


def test_rows_that_two_stray_quotes_have_joined_are_held_and_not_deleted(serve, meadow):
    bridge = loaded(serve)
    joined = table(SIXTY).replace("5,Person 5,", '5,"Person 5,', 1).replace("6,Person 6,", '6,Person 6",', 1)

    upload(bridge, "Customer", "c.csv", joined, mapping="m", snapshot=True)
    bridge.run()

    assert (held(bridge), stored(meadow)) == ({"doubtful_row": 1, "deletes_held": 1}, SIXTY)
    address = table(SIXTY).replace("5,Person 5,", '5,"12 Main St,\nSpringfield, IL",', 1)
    upload(bridge, "Customer", "c.csv", address, mapping="m", snapshot=True)
    assert bridge.run()["state"] == "succeeded"
