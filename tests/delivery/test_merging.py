"""Keys that are renamed or merged."""

import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import Hold
from tests.lab.shop import TREE, guid, live_rows
from tests.lab.typed_rows import BY_EMAIL, codes, customer, ids, live, type_in

pytestmark = pytest.mark.usefixtures("lab")


@pytest.fixture
def serve(serve):
    """With one request at a time, rows get their IDs in the order of their records."""
    return lambda **config: serve(**config | {"Meadow": {"Concurrency": 1, **config.get("Meadow", {})}})


def merge(old, new, **fields):
    return {"GUIDCustomer": old, "$mergedInto": new, **fields}


def shop(bridge, keys):
    """Each customer has one order, and both have the IDs 1, 2 and so on."""
    bridge.post("Customer", [customer(key, Name=key) for key in keys])
    bridge.deliver("Order", [{"GUIDOrder": key, "GUIDCustomer": key} for key in keys])


def links(lab):
    return [row_id for (row_id,) in live(lab, "IDCustomer", entity="Order")]


@pytest.mark.parametrize("merge_first", [True, False])
def test_a_new_key_takes_the_row_and_the_old_one_stays_its_alias(serve, lab, either_database, merge_first):
    bridge = serve()
    shop(bridge, "a")
    bridge.post("Customer", [merge("a", "b"), customer("b", Tier="gold")][:: 1 if merge_first else -1])

    assert counts(bridge.run(dry_run=True)) == counts(bridge.run()) == {"updated": 2}
    assert bridge.post("Customer", customer("a", Deleted=True))["stale"] == 1
    bridge.post("Customer", customer("a", Email="late"))
    bridge.deliver("Order", {"GUIDOrder": 2, "GUIDCustomer": "a"})

    assert (live(lab, "IDCustomer", "Name", "Tier", "Email"), links(lab)) == ([(1, "a", "gold", "late")], [1, 1])
    assert (ids(bridge), bridge.reconcile()) == ({"b": 1}, [])
    assert bridge.history("Customer", "a") == bridge.history("Customer", "b")
    assert bridge.history("Customer", "b")[2]["sent"] == {"$mergedInto": "b"}


def test_all_children_go_to_the_row_that_remains_and_come_back_with_a_revert(serve, lab, either_database):
    bridge = serve(Systems={"default": {}, "shop": {}})
    other = bridge.of("shop")
    shop(bridge, "ab")
    other.deliver("Order", {"GUIDOrder": 3, "_GUIDCustomer": guid("Customer", "a")})
    type_in(lab, "Order", {"IDCustomer": 1})
    before = live_rows(lab)

    run = bridge.deliver("Customer", merge("a", "b", Name="not the survivor's"))
    other.run()
    after = live_rows(lab)

    assert (live(lab, "Name"), links(lab), bridge.reconcile(), other.reconcile()) == ([("b",)], [2] * 4, [], [])
    reverted = bridge.revert(run)
    other.run()
    assert (bridge.problems(reverted), live_rows(lab), bridge.reconcile()) == ([], before, [])
    assert bridge.revert(reverted, dry_run=True)["state"] == bridge.revert(reverted)["state"] == "succeeded"
    other.run()
    assert live_rows(lab) == after


@pytest.mark.slow
@pytest.mark.parametrize("in_one_run", [True, False])
@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ("ab bc", [3, 3, 3]),
        ("bc ab", [3, 3, 3]),
        ("ax xy yb", [2, 2, 3]),
        ("ab ba", [2, 2, 3]),
        ("ab bc ca", [3, 3, 3]),
        ("ax bx cx", [1, 1, 1]),
        ("ax xa", [1, 2, 3]),
    ],
)
def test_chains_and_circles_end_in_one_row_and_are_reverted(serve, lab, pairs, expected, in_one_run):
    bridge, posts = serve(), [merge(*pair) for pair in pairs.split()]
    shop(bridge, "abc")
    before = live_rows(lab)

    runs = [bridge.deliver("Customer", part) for part in ([posts] if in_one_run else posts)]

    assert ({run["state"] for run in runs}, links(lab), bridge.reconcile()) == ({"succeeded"}, expected, [])
    assert live(lab, "IDCustomer") == [(row_id,) for row_id in sorted(set(expected))]
    assert [bridge.problems(bridge.revert(run)) for run in reversed(runs)] == [[]] * len(runs)
    assert (live_rows(lab), ids(bridge), bridge.reconcile()) == (before, {"a": 1, "b": 2, "c": 3}, [])


@pytest.mark.slow
@pytest.mark.parametrize("run_between", [True, False])
def test_a_merge_may_come_before_either_record(serve, lab, run_between):
    bridge = serve()
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": "a"})
    for record in (merge("a", "b"), customer("a", Name="old", Tier="gold"), customer("b", Name="new")):
        bridge.post("Customer", record)
        if run_between:
            bridge.run()
    bridge.run()

    assert (live(lab, "GUIDCustomer", "Name", "Tier"), links(lab)) == ([(guid("Customer", "b"), "new", "gold")], [1])


@pytest.mark.slow
def test_a_delete_does_not_displace_a_buffered_merge(serve, lab):
    bridge = serve()
    shop(bridge, "ab")

    bridge.deliver("Customer", [merge("a", "b"), customer("a", Deleted=True)])

    assert (live(lab, "Name"), links(lab)) == ([("b",)], [2, 2])


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["a", "ab"])
def test_an_older_delete_of_the_new_key_does_not_take_the_merged_row(serve, lab, keys):
    bridge = serve()
    shop(bridge, keys)

    bridge.deliver("Customer", [customer("b", Deleted=True), merge("a", "b")])

    assert (live(lab, "IDCustomer"), set(links(lab))) == ([(len(keys),)], {len(keys)})


@pytest.mark.slow
def test_a_row_that_was_only_linked_again_does_not_become_ours(serve, lab):
    bridge = serve()
    shop(bridge, "ab")
    type_in(lab, "Order", {"IDCustomer": 1})
    bridge.deliver("Customer", merge("a", "b"))
    lab.sql("UPDATE `Order` SET Deleted = 1 WHERE IDOrder = 3")

    assert (bridge.repair()["state"], links(lab), list(ids(bridge, "Order"))) == ("succeeded", [2, 2], ["a", "b"])


@pytest.mark.slow
def test_children_do_not_go_back_to_a_row_that_stays_deleted(serve, lab):
    bridge = serve()
    shop(bridge, "ab")
    run = bridge.deliver("Customer", merge("a", "b"))
    lab.sql("DELETE FROM Customer WHERE Deleted")

    assert (codes(bridge, bridge.revert(run)), links(lab)) == ([("a", "changed_since"), ("a", "link_broken")], [2, 2])


@pytest.mark.slow
def test_reverting_a_rename_again_leaves_a_later_one_alone(serve, lab):
    bridge = serve()
    shop(bridge, "a")
    bridge.revert(first := bridge.deliver("Customer", merge("a", "b")))
    bridge.deliver("Customer", merge("a", "b"))

    assert (bridge.revert(first)["state"], ids(bridge)) == ("succeeded", {"b": 1})


@pytest.mark.slow
def test_a_rename_onto_a_deleted_key_keeps_what_is_known_of_its_row(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", [customer(key, Name=key) for key in "ab"])
    runs = [bridge.deliver("Customer", record) for record in (customer("b", Deleted=True), merge("a", "b"))]

    assert [bridge.revert(run)["state"] for run in reversed(runs)] == ["succeeded"] * 2
    assert (live(lab, "Name"), ids(bridge), bridge.reconcile()) == ([("a",), ("b",)], {"a": 1, "b": 2}, [])


@pytest.mark.slow
def test_a_merge_that_would_do_damage_fails_before_it_writes(serve, lab):
    bridge = serve(**TREE, Systems={"default": {"Entities": {"Author": {"PerformDeletes": False}}}, "shop": {}})
    shop(bridge, "abcd")
    bridge.of("shop").deliver("Order", {"GUIDOrder": "private", "IDCustomer": 1})
    bridge.post("Author", [{"GUIDAuthor": key} for key in "ab"])
    tree = [{"GUIDCategory": key, "GUIDParentCategory": parent.strip()} for key, parent in ("x ", "yx", "zy")]
    bridge.deliver("Category", tree)
    lab.sql("DELETE FROM Customer WHERE Name = 'd'")
    before = live_rows(lab)
    bridge.post("Customer", [merge("a", "b"), merge("c", "d")])
    bridge.post("Author", {"GUIDAuthor": "b", "$mergedInto": "a"})

    run = bridge.deliver("Category", {"GUIDCategory": "x", "$mergedInto": "z"})

    assert codes(bridge, run) == [("a", "not_shared"), ("b", "deletes_off"), ("c", "row_gone"), ("x", "invalid_merge")]
    assert (live_rows(lab), "private" in str(bridge.problems(run))) == (before, False)


@pytest.mark.slow
def test_a_late_post_of_the_old_key_is_stale_below_its_last_version(serve, lab):
    bridge = serve(VersionField="v")
    for record in (customer("a", Name="fifth", v=5), merge("a", "b"), customer("a", Name="first", v=1)):
        bridge.deliver("Customer", record)

    assert live(lab, "Name") == [("fifth",)]


@pytest.mark.slow
def test_a_merge_that_cannot_be_meant_says_why(serve, lab):
    bridge = serve()
    shop(bridge, "abc")
    bridge.deliver("Customer", merge("a", "b"))

    for record in (merge("c", "c"), {"_GUIDCustomer": guid("Customer", "c"), "$mergedInto": "b"}):
        reply = bridge.http.post(f"{bridge.entity('Customer')}/records", json=record)
        assert (reply.status_code, "invalid_merge" in reply.text) == (422, True)
    assert codes(bridge, bridge.deliver("Customer", merge("a", "c"))) == [("a", "invalid_merge")]
    assert links(lab) == [2, 2, 3]


@pytest.mark.slow
def test_a_nightly_export_may_keep_listing_a_merged_key(serve, lab):
    columns = {"Name": "{~D:Record.name~}", "$mergedInto": "{~D:Record.master~}"}
    bridge = serve(Mappings={"crm": {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": columns}})
    shop(bridge, "abc")

    for loser in ("a,loser,b", "a,loser,b", "a,loser,"):
        reply = bridge.http.post(
            f"{bridge.entity('Customer')}/records?mapping=crm&snapshot=true",
            content=f"id,name,master\nb,B,b\nc,C,\n{loser}\n",
            headers={"Content-Type": "text/csv"},
        )
        assert (reply.status_code, bridge.run()["state"]) == (202, "succeeded")
        assert (live(lab, "Name"), links(lab)) == ([("B",), ("C",)], [2, 2, 3])


@pytest.mark.slow
def test_the_columns_of_a_composite_key_change_with_it(serve, lab):
    bridge = serve(KeyFields=["Email"], VersionField="v")
    bridge.deliver("Customer", {"Email": "old@example.com", "Name": "Ada", "v": 1})

    run = bridge.deliver("Customer", {"Email": "old@example.com", "$mergedInto": {"Email": "new@example.com"}})

    assert live(lab, "IDCustomer", "Email", "Name") == [(1, "new@example.com", "Ada")]
    assert (bridge.revert(run)["state"], live(lab, "Email")) == ("succeeded", [("old@example.com",)])


@pytest.mark.slow
def test_reverts_reach_across_a_rename_which_stays_while_later_records_use_the_new_key(serve, lab):
    bridge = serve()
    shop(bridge, "a")
    bad, renamed, later = (
        bridge.deliver("Customer", record)
        for record in (customer("a", Name="bad"), merge("a", "b"), customer("b", "e"))
    )

    assert (bridge.revert(bad)["state"], live(lab, "Name")) == ("succeeded", [("a",)])
    assert (codes(bridge, bridge.revert(renamed)), ids(bridge)) == ([("a", "changed_since")], {"b": 1})
    assert [bridge.revert(run)["state"] for run in (later, renamed)] == ["succeeded"] * 2
    assert (ids(bridge), bridge.find("Customer", "a")["kept"]) == ({"a": 1}, customer("a", Name="a"))


@pytest.mark.slow
def test_erasing_a_key_reaches_those_that_were_merged_into_it_and_forgetting_frees_an_alias(serve, lab):
    bridge = serve()
    bridge.post("Customer", [customer(key, Name="secret") for key in "abd"])
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "a"})
    bridge.deliver("Customer", [merge("a", "b"), merge("b", "c")])
    bridge.post("Customer", merge("d", "c", Name="secret"))

    bridge.http.delete(f"{bridge.entity('Customer')}/history?key=a&key=d")
    assert "secret" not in bridge.stored_text()
    assert counts(bridge.run()) == {"deleted": 1}
    bridge.http.delete(f"{bridge.entity('Customer')}/guid-map?key=b")
    assert counts(bridge.deliver("Customer", customer("b", Name="another"))) == {"created": 1}
    assert (links(lab), bridge.reconcile()) == ([2], [])


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_merges_are_finished_after_a_kill(launch, lab, proxy, nth):
    service, hold = launch(Meadow={"Concurrency": 1}), Hold(after=True)
    shop(service.api, "abcd")
    before = live_rows(lab)
    service.api.post("Customer", [merge("a", "b"), merge("c", "x"), merge("d", "x")])
    proxy.calls.clear()
    proxy.once(lambda call: len(proxy.writes) == nth, hold)
    run = service.api.start()
    assert hold.reached.wait(30)
    service.kill()
    hold.released.set()
    service.start_after_lease()

    assert (service.api.wait(run)["state"], links(lab)) == ("succeeded", [2, 2, 3, 3])
    assert (service.api.revert(run)["state"], live_rows(lab)) == ("succeeded", before)


@pytest.mark.parametrize("count", [1, pytest.param(30, marks=pytest.mark.slow)])
def test_a_snapshots_new_key_takes_over_the_row_that_it_matches(serve, lab, count):
    def night(start):
        records = [customer(f"{start}{number}", f"{number}@example.com") for number in range(count)]
        bridge.post("Customer", records, snapshot=True)
        dry, real = bridge.run(dry_run=True), bridge.run()
        assert (counts(dry), real["state"]) == (counts(real), "succeeded")
        return real

    bridge = serve(**BY_EMAIL)
    night("old")
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "old0"})
    before, keys = live_rows(lab), ids(bridge)

    run = night("new")

    assert (live_rows(lab), bridge.reconcile(), bridge.buffer("Customer")) == (before, [], [])
    assert ids(bridge) == {key.replace("old", "new"): row_id for key, row_id in keys.items()}
    assert (bridge.revert(run)["state"], ids(bridge)) == ("succeeded", keys)
    night("new")
    night("old")
    assert (live_rows(lab), ids(bridge)) == (before, keys)
