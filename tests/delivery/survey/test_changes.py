"""The next night's file blanks, moves or cuts what the last one delivered."""

import re
from random import Random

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


@pytest.mark.slow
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


def test_children_may_move_but_most_may_not_trade_places_or_get_one_parent(serve, meadow):
    bridge = loaded(serve)

    def linked(parent_of):
        return counts(bridge.deliver("Order", [{"GUIDOrder": n, "GUIDCustomer": parent_of(n)} for n in range(60)]))

    assert linked(lambda n: 1 + n % 4) == {"created": 60}
    assert linked(lambda n: 1 + (n + 1) % 4) == linked(lambda n: 9) == {"waiting": 60}
    assert held(bridge, "Order") == {"doubtful_change": 60}
    assert linked(lambda n: max(2, 1 + n % 4)) == {"updated": 15, "unchanged": 45}
    assert linked(lambda n: 11 + n % 4) == {"updated": 60}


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


@pytest.mark.slow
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
        ("PlacedAt", [f"2024-01-{n % 28 + 3:02}" for n in range(60)], None),
        ("Status", [f"Café {n:02} closed" for n in range(60)], None),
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


@pytest.mark.slow
@pytest.mark.parametrize("spelling", [171, "171.0", "'0171"])
def test_a_code_that_was_taken_for_a_number_is_held_in_json_too(serve, meadow, spelling):
    bridge, others = serve(), [{"GUIDCustomer": n} for n in range(20)]
    bridge.deliver("Customer", [{"GUIDCustomer": "a", "Tier": "0171"}, *others])

    bridge.deliver("Customer", [{"GUIDCustomer": "a", "Tier": spelling}, *others])

    assert held(bridge) == {"doubtful_change": 1}


@pytest.mark.slow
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
    "tax added": lambda row, _: {"Total": f"{int(row['Total']) * 1.19:.2f}"},
    "amounts doubled": lambda row, _: {"Total": 2 * int(row["Total"])},
    "one amount for all": lambda *_: {"Total": "1"},
    "one parent for all": lambda *_: {"GUIDCustomer": 20},
    "one text for all": lambda *_: {"Status": "Unknown"},
    "the time of the export for all": lambda row, _: {"PlacedAt": f"2024-06-01 03:00:{row['GUIDOrder']:02}"},
    "another time zone": lambda row, _: {"PlacedAt": row["PlacedAt"].replace("00:00:00", "02:00:00")},
    "this year": lambda row, _: {"PlacedAt": f"2024{row['PlacedAt'][4:]}"},
    "the first of the month": lambda row, _: {"PlacedAt": f"{row['PlacedAt'][:8]}01"},
    "the month for the minute": lambda row, _: {"PlacedAt": f"{row['PlacedAt'][:14]}{row['PlacedAt'][5:7]}:00"},
    "sums over repeated rows": lambda row, _: {"Total": int(row["Total"]) * (2 + row["GUIDOrder"] % 4)},
    "a running total": lambda row, _: {"Total": 7 + int(row["Total"]) * (1 + row["GUIDOrder"])},
    "a cell dragged down": lambda row, _: {"Total": 1001 + row["GUIDOrder"]},
    "a number for unknown": lambda row, _: {"Total": -1 if row["GUIDOrder"] % 2 else row["Total"] + ".5"},
    "codes for words": lambda row, _: {"Status": str(row["GUIDOrder"] % 7 + 1)},
    "masked text": lambda row, _: {"Status": f"S*** {row['Status'][-2:]}"},
    "the last word alone": lambda row, _: {"Status": row["Status"][-2:]},
    "another table's text": lambda row, _: {"Status": f"Item {row['GUIDOrder']}"},
    "text as a list": lambda row, _: {"Status": str([row["Status"]])},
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


def test_new_rows_are_held_with_a_damaged_column_and_told_why(serve, meadow):
    bridge = serve()
    bridge.deliver("Order", [{"GUIDOrder": n, "Total": AMOUNTS[n]} for n in range(59)])

    bridge.deliver("Order", [{"GUIDOrder": n, "Total": f"{float(AMOUNTS[n]) * 1.19:.2f}"} for n in range(60)])

    old, new = (bridge.find("Order", key)["problem"]["detail"] for key in (0, 59))
    assert old.startswith('Total would go from "100.50" to "119.59". Total is multiplied by 1.19 in 59 of 59 rows.')
    assert new.startswith("Total is multiplied by 1.19 in 59 of 59 rows.")
    assert counts(bridge.run(allow=["doubtful_change"])) == {"updated": 59, "created": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("Total", lambda n: f"-{n + 1}.50", lambda n: f"{n + 1}.50"),
        ("Status", lambda n: f"Café {n}", lambda n: f"Cafe {n}"),
        ("PlacedAt", lambda n: f"2024-01-{n + 1:02} 15:10:00", lambda n: f"2024-01-{n + 1:02} 03:10:00"),
        ("PlacedAt", lambda n: f"2024-01-{n + 1:02} 15:10:00", lambda n: f"2024-01-{n + 1:02}"),
    ],
    ids=["lost signs", "lost accents", "a clock of twelve hours", "lost times"],
)
def test_damage_that_reaches_few_rows_is_held_if_it_is_much_of_a_columns_changes(serve, meadow, column, good, bad):
    bridge = serve()
    bridge.deliver("Order", [{"GUIDOrder": n, **({column: good(n)} if n < 12 else {})} for n in range(100)])

    run = bridge.deliver("Order", [{"GUIDOrder": n, column: bad(n)} for n in range(12)])

    assert (counts(run), held(bridge, "Order")) == ({"waiting": 12}, {"doubtful_change": 12})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("4073518212808", "4073520000000"),
        ("4073518212808534", "4073518212808530"),
        ("9007199254740993", "9007199254740992"),
        ("Siobhán", "Siobhn"),
        ("3-8", "8-Mar"),
        ("Gold", "[object Object]"),
    ],
)
def test_plain_damage_holds_its_row_and_in_three_rows_the_new_ones_too(serve, meadow, good, bad):
    bridge = serve()

    def tiers(damaged):
        keys = range(20 + damaged)
        rows = [{"GUIDCustomer": n, "Tier": bad if n < damaged else good, "Name": f"N{damaged}"} for n in keys]
        return counts(bridge.deliver("Customer", rows))

    assert tiers(0) == {"created": 20}
    assert tiers(1) == {"updated": 19, "created": 1, "waiting": 1}
    assert tiers(3) == {"updated": 18, "waiting": 5}


def test_one_consent_releases_a_column_of_zeros(serve, meadow):
    bridge = serve()
    scaled(bridge, 1)

    assert (counts(scaled(bridge, 0)), held(bridge, "Order")) == ({"waiting": 60}, {"mass_clear": 60})
    assert counts(bridge.run(allow=["mass_clear"])) == {"updated": 60}


@pytest.mark.slow
def test_odd_values_and_a_few_renewals_hold_up_no_others(serve, meadow):
    bridge = serve()
    orders = [{"GUIDOrder": n, "PlacedAt": f"2024-01-{n % 28 + 1:02}", "Status": "open"} for n in range(60)]
    bridge.deliver("Order", orders)
    odd = [orders[0] | {"PlacedAt": "9999-12-31T23:59:59-05:00"}, orders[1] | {"Status": "&#" + "1" * 4400}]
    renewed = [order | {"PlacedAt": order["PlacedAt"].replace("2024", "2026")} for order in orders[2:20]]

    assert counts(bridge.deliver("Order", odd + renewed)) == {"failed": 1, "updated": 19}


def test_fillers_in_the_place_of_blanks_are_held(serve, meadow):
    bridge = serve(**CONFIG)
    night(bridge, rows := [*NO_EMAILS[:11], *SIXTY[11:]])

    night(bridge, [(key, name, email or "nan") for key, name, email in rows])

    assert (held(bridge), stored(meadow)) == ({"doubtful_change": 11}, rows)


@pytest.mark.slow
def test_a_status_whose_values_are_exchanged_throughout_is_held(serve, meadow):
    bridge, tiers = serve(), ["Bronze", "Silver", "Gold"]
    bridge.deliver("Customer", [{"GUIDCustomer": n, "Tier": tiers[n % 3]} for n in range(30)])

    run = bridge.deliver("Customer", [{"GUIDCustomer": n, "Tier": tiers[n % 3 - 1]} for n in range(30)])

    assert counts(run) == {"waiting": 30}


@pytest.mark.slow
def test_links_that_slip_in_a_third_of_the_rows_are_held(serve, meadow):
    bridge = loaded(serve)
    bridge.deliver("Order", [{"GUIDOrder": n, "GUIDCustomer": n} for n in range(1, 60)])

    for parent_of in (lambda n: n + 1, lambda n: 1):
        orders = [{"GUIDOrder": n, "GUIDCustomer": parent_of(n) if n >= 40 else n} for n in range(1, 60)]
        assert counts(bridge.deliver("Order", orders)) == {"unchanged": 39, "waiting": 20}


def scaled(bridge, factor, **request):
    bridge.post("Order", [{"GUIDOrder": n, "Total": f"{float(AMOUNTS[n]) * factor:.2f}"} for n in range(60)])
    return bridge.run(**request)


def test_a_run_may_be_undone_and_a_column_that_keeps_changing_may_show_weak_signs(serve, meadow, clock):
    bridge = serve()
    scaled(bridge, 1)
    assert counts(scaled(bridge, 0.8)) == {"waiting": 60}
    assert counts(bridge.run(allow=["doubtful_change"])) == {"updated": 60}
    assert counts(scaled(bridge, 0)) == counts(scaled(bridge, 2)) == {"waiting": 60}

    assert counts(scaled(bridge, 1, dry_run=True)) == counts(scaled(bridge, 1)) == {"updated": 60}

    assert counts(scaled(bridge, 2)) == {"updated": 60}
    assert counts(scaled(bridge, 2003)) == counts(scaled(bridge, -1.9)) == {"waiting": 60}
    clock.advance(41 * 24 * 3600)
    assert counts(scaled(bridge, 1)) == {"waiting": 60}


@pytest.mark.slow
def test_held_damage_is_not_thinned_out_by_later_edits(serve, meadow):
    bridge = serve()
    bridge.deliver("Order", [{"GUIDOrder": n, "Total": f"-{n + 1}.50"} for n in range(200)])
    unsigned = [{"GUIDOrder": n, "Total": f"{n + 1}.50"} for n in range(12)]
    bridge.deliver("Order", unsigned)

    bridge.deliver("Order", unsigned + [{"GUIDOrder": n, "Total": f"-{n + 1}.75"} for n in range(12, 90)])

    assert all(row["Total"] < 0 for row in meadow.rows("Order"))


@pytest.mark.slow
def test_an_older_export_is_held_by_its_time(serve, meadow):
    bridge = serve()

    def export(day):
        return bridge.deliver("Order", [{"GUIDOrder": n, "PlacedAt": f"2024-03-{day} 02:00:07"} for n in range(20)])

    assert [counts(export(day)) for day in (13, 14, 13, 15)] == [
        {outcome: 20} for outcome in ("created", "updated", "waiting", "updated")
    ]


@pytest.mark.slow
def test_a_few_cells_that_have_slipped_by_a_row_are_held(serve, meadow):
    bridge, many = serve(**CONFIG), [(str(n), f"Person {n}", f"p{n}@example.com") for n in range(200)]
    night(bridge, many)

    night(bridge, [*many[:185], *((key, name, f"p{int(key) + 1}@example.com") for key, name, _ in many[185:])])

    assert (held(bridge), stored(meadow)) == ({"doubtful_change": 15}, many)


@pytest.mark.slow
def test_new_amounts_in_cents_are_held_until_they_come_in_their_unit(serve, meadow):
    bridge = serve()
    scaled(bridge, 1)

    def added(factor, keys):
        orders = [{"GUIDOrder": 100 + n, "Total": f"{float(AMOUNTS[n]) * factor:.2f}"} for n in keys]
        return counts(bridge.deliver("Order", orders))

    assert added(100, range(20)) == {"waiting": 20}
    assert added(1, [20]) == {"created": 1, "waiting": 20}
    assert added(3, range(20)) == {"created": 20}


@pytest.mark.slow
def test_a_change_that_was_reverted_is_held_when_it_comes_again(serve, meadow):
    bridge = serve()
    scaled(bridge, 1)
    bridge.revert(scaled(bridge, 1.19, allow=["doubtful_change"]))

    assert counts(scaled(bridge, 1.19)) == {"waiting": 60}


def test_columns_that_change_by_nature_are_not_held(serve, meadow):
    bridge, chance = serve(), Random(0)
    rows = [
        {"GUIDOrder": n, "Total": AMOUNTS[n], "PlacedAt": f"2024-01-{n % 28 + 1:02}", "Status": ("new", "paid")[n % 2]}
        for n in range(60)
    ]
    bridge.deliver("Order", rows)
    nights = {
        "a price rise": lambda row: {"Total": f"{float(row['Total']) * 1.1:.2f}"},
        "a sale of some": lambda row: {"Total": f"{float(row['Total']) / 2:.2f}"} if row["GUIDOrder"] < 25 else {},
        "balances": lambda _: {"Total": f"{chance.uniform(1, 500):.2f}"},
        "gains turn into losses": lambda _: {"Total": f"{chance.uniform(-500, -1):.2f}"},
        "most were seen today": lambda row: {"PlacedAt": "2024-02-01"} if row["GUIDOrder"] < 45 else {},
        "all are shipped": lambda _: {"Status": "shipped"},
        "tokens": lambda _: {"Status": chance.randbytes(8).hex()},
        "new tokens": lambda _: {"Status": chance.randbytes(8).hex()},
    }

    for kind, edit in nights.items():
        rows = [row | edit(row) for row in rows]
        assert (kind, bridge.deliver("Order", rows)["state"]) == (kind, "succeeded")


@pytest.mark.slow
def test_rows_that_two_stray_quotes_have_joined_are_held_and_not_deleted(serve, meadow):
    bridge = loaded(serve)
    joined = table(SIXTY).replace("5,Person 5,", '5,"Person 5,', 1).replace("6,Person 6,", '6,Person 6",', 1)

    upload(bridge, "Customer", "c.csv", joined, mapping="m", snapshot=True)
    bridge.run()

    assert (held(bridge), stored(meadow)) == ({"doubtful_row": 1, "deletes_held": 1}, SIXTY)
    address = table(SIXTY).replace("5,Person 5,", '5,"12 Main St,\nSpringfield, IL",', 1)
    upload(bridge, "Customer", "c.csv", address, mapping="m", snapshot=True)
    assert bridge.run()["state"] == "succeeded"
