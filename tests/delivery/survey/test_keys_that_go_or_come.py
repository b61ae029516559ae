"""The next night's file lacks rows, or has them under other keys."""

import pytest

from tests.ingest.files.posting import upload
from tests.lab.bridge import counts
from tests.lab.customers import CONFIG, MAPPING, SIXTY, held, night, post, stored, table
from tests.lab.shop import TREE
from tests.lab.typed_rows import codes, live, type_in

RENUMBERED = [(str(int(key) + 1000), name, email) for key, name, email in SIXTY]


@pytest.fixture
def bridge(serve, meadow):
    bridge = serve(**CONFIG)
    night(bridge, SIXTY, snapshot=True)
    return bridge


def test_a_blank_flag_column_deletes_nothing_however_it_is_posted(serve, meadow):
    bridge = serve(Mappings={"m": MAPPING | {"DeleteWhen": {"Record.active": {"Not": "Y"}}}})
    header, active = "id,name,email,active", [(*row, "Y") for row in SIXTY]
    night(bridge, active, header)

    for start in range(0, 60, 6):
        post(bridge, [(*row, "") for row in SIXTY[start : start + 6]], header)
    bridge.run()
    assert (held(bridge), stored(meadow)) == ({"deletes_held": 60}, SIXTY)

    run = night(bridge, [(*SIXTY[0], "N"), *active[1:]], header)
    assert (counts(run), stored(meadow)) == ({"deleted": 1, "unchanged": 59}, SIXTY[1:])


def test_stated_deletes_need_no_consent(bridge):
    run = bridge.deliver("Customer", [{"GUIDCustomer": key, "Deleted": True} for key, *_ in SIXTY])

    assert counts(run) == {"deleted": 60}


def test_a_cut_snapshot_is_held_also_when_it_comes_twice(bridge, meadow):
    for _ in range(2):
        assert post(bridge, SIXTY[:52], snapshot=True)["held"] == 8
        bridge.run()
        assert (held(bridge), stored(meadow)) == ({"snapshot_cut": 8}, SIXTY)

    assert counts(night(bridge, SIXTY[:52], snapshot=True, expect=52))["deleted"] == 8


@pytest.mark.parametrize(
    "rows", [SIXTY[:58], [*SIXTY[:55], ("61", "New", "new@example.com")], [*SIXTY[:20], *SIXTY[28:]]]
)
def test_a_few_rows_may_go_also_from_the_end(bridge, meadow, rows):
    assert (night(bridge, rows, snapshot=True)["state"], stored(meadow)) == ("succeeded", rows)


def test_renumbered_keys_make_no_second_rows(bridge, meadow):
    new = ("2000", "New", "new@example.com")

    night(bridge, [*RENUMBERED, new], snapshot=True)
    assert (held(bridge), stored(meadow)) == ({"deletes_held": 60, "renumbered": 60}, [*SIXTY, new])

    run = night(bridge, [*SIXTY, new], snapshot=True)
    assert (run["state"], bridge.buffer("Customer"), len(meadow.rows("Customer"))) == ("succeeded", [], 61)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows",
    [[("1001", "Edited", "edited@example.com"), *RENUMBERED[1:]], [(key, name, "") for key, name, _ in RENUMBERED]],
    ids=["one row is edited", "a column is blank"],
)
def test_renumbered_keys_are_found_beside_other_changes(bridge, meadow, rows):
    night(bridge, rows, snapshot=True)

    assert (held(bridge)["renumbered"], stored(meadow)) == (60, SIXTY)


def test_other_records_in_the_place_of_held_deletes_are_delivered(bridge):
    others = [(str(n), f"Other {n}", f"o{n}@example.com") for n in range(100, 130)]

    assert counts(night(bridge, [*SIXTY[:30], *others], snapshot=True))["created"] == 30


def test_another_table_in_the_place_of_all_rows_is_held_with_their_deletes(bridge, meadow):
    night(bridge, [(str(n), f"Other {n}", f"o{n}@example.com") for n in range(100, 150)], snapshot=True)

    assert (held(bridge), stored(meadow)) == ({"deletes_held": 60, "renumbered": 50}, SIXTY)


def test_renumbered_keys_are_found_without_a_snapshot_and_in_its_parts(bridge, meadow):
    night(bridge, RENUMBERED)
    assert held(bridge) == {"renumbered": 60}
    night(bridge, SIXTY, snapshot=True)

    snapshot = bridge.http.post(f"{bridge.entity('Customer')}/snapshots").json()["id"]
    for start in range(0, 60, 20):
        night(bridge, RENUMBERED[start : start + 20], snapshot=snapshot)

    assert stored(meadow) == SIXTY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "bad"), [("{:05}", "{}"), ("HW-{}", "hw-{}"), ("{}", "{}.0")], ids=["zeros", "case", "decimals"]
)
def test_respelled_keys_make_no_second_rows_and_hold_up_no_later_file(serve, meadow, good, bad):
    bridge = serve(**CONFIG)

    def export(spelling, stamp, size):
        return post(bridge, [(spelling.format(n), f"Person {n}", f"{stamp}{n}@example.com") for n in range(size)])

    export(good, "monday", 60)
    bridge.run()
    export(bad, "tuesday", 61)
    assert counts(bridge.run()) == {"waiting": 61}

    export(good, "wednesday", 61)
    assert counts(bridge.run()) == {"updated": 60, "created": 1, "waiting": 61}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "holds"),
    [
        ("007", "7", {"renumbered": 1}),
        ("1A0bcD", "1A0bcd", {}),
        ("1-12", "11-2", {}),
        ("A-", "A+", {}),
        ("ข้าว", "ข่าว", {}),
    ],
)
def test_one_key_in_another_spelling_is_held_unless_it_is_meant_to_differ(serve, meadow, old, new, holds):
    bridge = serve(**CONFIG)
    night(bridge, [(old, "Ann", "a@example.com")])

    night(bridge, [(new, "Ann", "b@example.com")])

    assert held(bridge) == holds


@pytest.mark.slow
@pytest.mark.parametrize("snapshot", [True, False])
def test_lines_that_are_numbered_from_zero_overwrite_none(serve, meadow, snapshot):
    bridge = serve(**CONFIG)
    lines = [(order, line) for order in range(40) for line in range(1, 2 + (order % 3 == 0))]

    def export(first):
        return [(f"{order}x{line + first - 1}", f"Item {order} {line}", "") for order, line in lines]

    night(bridge, export(1), snapshot=snapshot)
    before = stored(meadow)
    night(bridge, export(0), snapshot=snapshot)

    assert stored(meadow) == before


def test_a_dry_run_holds_no_key_that_the_real_run_delivers(serve, meadow):
    bridge = serve(**CONFIG)
    night(bridge, [("0", "00417", ""), *SIXTY])

    post(bridge, [("0", "417", ""), ("007", "Person 7", "other@example.com")])

    assert counts(bridge.run(dry_run=True)) == counts(bridge.run())


@pytest.mark.slow
@pytest.mark.parametrize(("first", "holds"), [("HW-1", {"doubtful_row": 1}), ("Oise", {})])
def test_another_languages_total_is_held_among_codes_and_is_a_name_among_names(serve, meadow, first, holds):
    bridge = serve(**CONFIG)

    run = night(bridge, [(first, "829", ""), ("Somme", "570", "")])

    assert (run["counts"]["total"], held(bridge)) == (2, holds)


def test_without_a_snapshot_an_edited_row_is_held_with_the_renumbered_ones(bridge, meadow):
    night(bridge, [("1001", "Edited", "edited@example.com"), *RENUMBERED[1:]])
    assert stored(meadow) == SIXTY

    assert counts(night(bridge, [*SIXTY, ("61", "New", "new@example.com")]))["created"] == 1


def test_allow_deletes_lets_renumbered_keys_replace_the_old_ones(bridge, meadow):
    night(bridge, RENUMBERED, snapshot=True)

    assert (bridge.run(allow_deletes=True)["state"], stored(meadow)) == ("succeeded", RENUMBERED)


@pytest.mark.parametrize("in_its_place", [[], [("77", *SIXTY[6][1:])]], ids=["dropped", "renamed"])
def test_a_parent_in_use_is_not_deleted_by_a_snapshot(bridge, meadow, in_its_place):
    bridge.deliver("Order", {"GUIDOrder": "o1", "GUIDCustomer": 7})

    night(bridge, [*SIXTY[:6], *in_its_place, *SIXTY[7:]], snapshot=True)

    assert stored(meadow) == SIXTY
    assert 'Order "o1"' in bridge.find("Customer", 7)["problem"]["detail"]


@pytest.mark.parametrize("order", [{"Deleted": True}, {"GUIDCustomer": 8}], ids=["deleted", "moved"])
def test_a_parent_goes_in_the_run_that_takes_its_children_from_it(bridge, order):
    bridge.deliver("Order", {"GUIDOrder": "o1", "GUIDCustomer": 7})
    bridge.post("Order", {"GUIDOrder": "o1", **order})

    assert night(bridge, [*SIXTY[:6], *SIXTY[7:]], snapshot=True)["state"] == "succeeded"


def test_a_stated_delete_names_the_children_that_it_leaves(bridge):
    bridge.deliver("Order", {"GUIDOrder": "o1", "GUIDCustomer": 7})

    run = bridge.deliver("Customer", {"GUIDCustomer": 7, "Deleted": True})

    assert (counts(run), codes(bridge, run)) == ({"deleted": 1}, [("7", "children_left")])
    assert 'Order "o1"' in bridge.problems(run)[0]["detail"]


def test_a_first_load_of_rows_that_were_typed_in_is_held_until_they_are_matched(serve, lab):
    type_in(lab, "Customer", *({"Name": name, "Email": email} for _, name, email in SIXTY))
    bridge = serve(**CONFIG)

    run = night(bridge, SIXTY)
    assert (held(bridge), len(lab.rows("Customer"))) == ({"already_there": 60}, 60)
    assert "MatchFields" in bridge.problems(run)[0]["detail"]

    run = serve(**CONFIG, Systems={"default": {"MatchFields": ["Email"]}}).run()
    assert (run["state"], len(lab.rows("Customer"))) == ("succeeded", 60)


def test_a_first_load_beside_other_rows_is_delivered(serve, lab):
    type_in(lab, "Customer", *({"Name": f"Other {n}", "Email": email} for n, _, email in SIXTY[:5]))

    assert counts(night(serve(**CONFIG), SIXTY)) == {"created": 60}


def test_a_file_under_another_name_makes_no_second_rows(serve, meadow):
    bridge, content = serve(Mappings={"m": {"Entity": "Author"}}), table([("Ann",), ("Bo",)], "Name")
    upload(bridge, "Author", "authors-monday.csv", content, mapping="m")
    bridge.run()

    response = upload(bridge, "Author", "authors-tuesday.csv", content, mapping="m")

    assert (response.status_code, live(meadow, "Name", entity="Author")) == (422, [("Ann",), ("Bo",)])
    assert "GUIDTemplate" in response.text


def test_a_first_load_stays_held_after_a_trial_record_and_on_a_second_night(serve, lab):
    type_in(lab, "Customer", *({"Name": name, "Email": email} for _, name, email in SIXTY))
    bridge = serve(**CONFIG)
    bridge.deliver("Customer", {"GUIDCustomer": "trial"})

    night(bridge, SIXTY)
    night(bridge, SIXTY[1:])

    assert (held(bridge), len(lab.rows("Customer"))) == ({"already_there": 60}, 61)
    assert "Person 1" not in str([record["problem"] for record in bridge.buffer("Customer")])


def test_a_cut_is_found_though_the_last_row_was_never_delivered(serve, meadow):
    bridge = serve(**CONFIG)
    night(bridge, [*SIXTY[:59], ("9.78E+12", "Atlas", "")], snapshot=True)

    for _ in range(2):
        night(bridge, SIXTY[:52], snapshot=True)

    assert (held(bridge), stored(meadow)) == ({"snapshot_cut": 7}, SIXTY[:59])


def test_a_full_row_that_starts_like_a_rule_keeps_its_key_in_a_snapshot(bridge, meadow):
    rows = [("---" if key == "6" else name, key, email) for key, name, email in SIXTY]

    night(bridge, rows, "name,id,email", snapshot=True)

    assert (held(bridge), stored(meadow)) == ({"doubtful_row": 1}, SIXTY)


def test_a_row_that_stays_holds_back_its_whole_line_of_parents(serve, meadow):
    bridge = serve(**TREE)
    chain = [{"GUIDCategory": n, "GUIDParentCategory": n - 1 if n else None} for n in range(8)]
    bridge.deliver("Category", chain)

    bridge.post("Category", chain[-1:], snapshot=True)

    assert (counts(bridge.run())["waiting"], held(bridge, "Category")) == (7, {"has_children": 7})


@pytest.mark.parametrize(("key", "code"), [("7.0", "doubtful_key"), ("8", "repeated_key")])
def test_a_row_whose_key_is_damaged_is_not_deleted(bridge, meadow, key, code):
    night(bridge, [*SIXTY[:6], (key, "Edited", ""), *SIXTY[7:]], snapshot=True)
    assert (held(bridge), stored(meadow)) == ({code: 1, "deletes_held": 1}, SIXTY)

    assert (night(bridge, SIXTY[1:], snapshot=True)["state"], stored(meadow)) == ("succeeded", SIXTY[1:])


def test_a_json_snapshot_may_not_give_one_key_two_values(bridge, meadow):
    records = [{"GUIDCustomer": key, "Name": name} for key, name, _ in [*SIXTY, ("1", "Other", "")]]

    assert bridge.post("Customer", records, snapshot=True)["held"] == 1
    assert (bridge.run()["state"], stored(meadow)) == ("partial", SIXTY)


def test_consent_for_deletes_covers_the_new_keys_that_were_held_with_them(bridge, meadow):
    night(bridge, RENUMBERED, snapshot=True)

    assert (bridge.run(allow=["deletes_held"])["state"], stored(meadow)) == ("succeeded", RENUMBERED)


JOIN = {
    "Entity": "BookAuthorJoin",
    "GUIDTemplate": "{~D:Record.book~}-{~D:Record.author~}",
    "Mappings": {"GUIDBook": "{~D:Record.book~}", "GUIDAuthor": "{~D:Record.author~}"},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda text: text.replace("1,12", "1,"), lambda text: text[: text.index("1,15") + 3]]
)
def test_a_join_with_a_blank_or_cut_end_replaces_none(serve, meadow, damage):
    bridge, text = serve(Mappings={"m": JOIN}), table([("1", str(n)) for n in range(10, 20)], "book,author")
    bridge.post("Book", {"GUIDBook": 1})
    bridge.post("Author", [{"GUIDAuthor": n} for n in range(20)])

    for content in (text, damage(text)):
        upload(bridge, "BookAuthorJoin", "j.csv", content, mapping="m", snapshot=True)
        run = bridge.run()

    assert (counts(run).keys(), len(meadow.rows("BookAuthorJoin"))) == ({"unchanged", "waiting"}, 10)


@pytest.mark.slow
@pytest.mark.parametrize(("orders_left", "holds"), [(55, {}), (40, {"snapshot_cut": 20})])
def test_a_tables_last_rows_may_go_with_their_parent_but_no_others_with_them(bridge, orders_left, holds):
    orders = [{"GUIDOrder": n, "GUIDCustomer": 60 if n >= 55 else 1} for n in range(-60, 60)]
    bridge.post("Order", orders, snapshot=True)
    bridge.run()

    bridge.post("Order", orders[: 60 + orders_left], snapshot=True)
    run = night(bridge, SIXTY[:59], snapshot=True)

    assert (held(bridge, "Order"), run["counts"]["deleted"]) == (holds, 0 if holds else 6)
