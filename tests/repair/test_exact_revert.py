"""After a revert, all is as if the run's records had never been posted, but for what is named."""

from datetime import datetime

import pytest

from tests.ingest.events.senders import send
from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import lose_reply
from tests.lab.shop import guid, live_rows
from tests.lab.typed_rows import BILLING, codes, customer, live, type_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("lab")]

TWO_SYSTEMS = {"default": {}, "billing": {"Entities": {"Customer": BILLING}}}
LINES = {
    "Entity": "OrderLine",
    "Each": "Record.lines",
    "Within": "GUIDOrder",
    "Version": "{~D:Record.version~}",
    "GUIDTemplate": "{~D:Item.key~}",
    "Mappings": {"GUIDOrder": "1", "Quantity": "{~D:Item.quantity~}"},
}


@pytest.fixture
def serve(serve):
    """With one request at a time, rows get their IDs in the order of their records."""
    return lambda **config: serve(**config | {"Meadow": {"Concurrency": 1, **config.get("Meadow", {})}})


def order(key, customer_key, **fields):
    return {"GUIDOrder": key, "GUIDCustomer": customer_key, **fields}


def lose(lab, entity, key):
    lab.sql(f"DELETE FROM `{entity}` WHERE GUID{entity} = %s", guid(entity, key))


@pytest.mark.parametrize("undo", ["revert", "discard", "discard some"])
@pytest.mark.parametrize("second", [{"a": 1, "b": 5}, {"a": 1}, {"a": 1, "b": 2, "c": 3}], ids=str)
def test_the_lines_of_an_older_version_stay_once_the_newer_is_undone(serve, lab, undo, second):
    def lines(version, quantities):
        send(bridge, {"version": version, "lines": [{"key": key, "quantity": n} for key, n in quantities.items()]})

    bridge = serve(Events=[LINES])
    bridge.post("Order", {"GUIDOrder": 1})
    lines(1, {"a": 1, "b": 2})
    bridge.run()
    lines(2, second)
    if undo == "revert":
        assert bridge.revert(bridge.run())["state"] == "succeeded"
    else:
        keys = ["a", "b", "c"] if undo == "discard" else ["b", "c"]
        bridge.http.delete(f"{bridge.entity('OrderLine')}/records", params={"key": keys})
        bridge.run()

    lines(1, {"a": 1, "b": 2})
    bridge.run()

    assert live(lab, "Quantity", entity="OrderLine") == [(1,), (2,)]


@pytest.mark.parametrize("is_typed_in", [False, True])
def test_a_link_does_not_go_back_to_an_id_that_a_stranger_has_now(serve, lab, is_typed_in):
    bridge = serve()
    bridge.post("Customer", [customer("a"), customer("b")])
    bridge.deliver("Order", {"GUIDOrder": 1} if is_typed_in else order(1, "a"))
    lab.sql("UPDATE `Order` SET IDCustomer = 1")
    run = bridge.deliver("Order", order(1, "b", Status="moved"))
    lab.sql("UPDATE Customer SET GUIDCustomer = 'stranger', CreateDate = '2100-01-01' WHERE IDCustomer = 1")

    assert codes(bridge, bridge.revert(run)) == [("1", "link_broken")]
    assert live(lab, "IDCustomer", "Status", entity="Order") == [(2, "")]
    assert bridge.revert(run, force=True)["state"] == "succeeded"
    assert live(lab, "IDCustomer", entity="Order") == [(0,)]


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize("by", ["another system", "an erased key", "a person", "a person, as payer"])
def test_a_new_row_stays_while_anyones_row_links_to_it(serve, lab, by, dry_run):
    payer = {"References": {"GUIDPayer": {"Entity": "Customer", "Column": "IDBillingCustomer"}}}
    bridge = serve(Systems={"default": {}, "shop": {"Entities": {"Order": payer}}})
    run = bridge.deliver("Customer", [customer("used", Name="used"), customer("unused")])
    if by == "another system":
        bridge.of("shop").deliver("Order", {"GUIDOrder": 1, "_GUIDCustomer": guid("Customer", "used")})
    elif by == "an erased key":
        bridge.deliver("Order", order(1, "used"))
        bridge.http.delete(f"{bridge.entity('Order')}/history?key=1")
    else:
        type_in(lab, "Order", {"IDCustomer" if by == "a person" else "IDBillingCustomer": 1})

    reverted = bridge.revert(run, dry_run=dry_run)

    assert (counts(reverted), codes(bridge, reverted)) == ({"deleted": 1, "failed": 1}, [("used", "changed_since")])
    assert (live(lab, "Name")[0], bridge.reconcile()) == (("used",), [])


def test_a_parent_goes_with_any_number_of_the_runs_own_children_but_not_with_one_more(serve, lab):
    bridge = serve()
    bridge.post("Customer", [customer("a"), customer("b")])
    run = bridge.deliver("Order", [order(number, "ab"[number % 2]) for number in range(60)])
    type_in(lab, "Order", {"IDCustomer": 2})

    dry, real = bridge.revert(run, dry_run=True), bridge.revert(run)

    assert counts(dry) == counts(real) == {"deleted": 61, "failed": 1}
    assert live(lab, "IDCustomer") == [(2,)]


def test_a_delete_that_later_runs_have_made_again_stands(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", customer(1))
    first, *_ = (bridge.deliver("Customer", customer(1, Deleted=is_delete)) for is_delete in (True, False, True))

    assert (codes(bridge, bridge.revert(first)), live_rows(lab)) == ([("1", "changed_since")], {})


@pytest.mark.parametrize("is_new", [False, True])
def test_no_repair_sends_a_reverted_value_over_its_correction(serve, lab, is_new):
    bridge = serve()
    if not is_new:
        bridge.deliver("Customer", customer(1, Name="good", Tier="good"))
    run = bridge.deliver("Customer", customer(1, Name="bad", Tier="bad"))
    lab.sql("UPDATE Customer SET Name = 'typed'")

    reverted = bridge.revert(run)

    assert (counts(reverted), codes(bridge, reverted)) == ({"failed": 1}, [("1", "changed_since")])
    assert live(lab, "Name", "Tier") == [("typed", "bad" if is_new else "good")]
    assert (bridge.repair()["state"], live(lab, "Name")) == ("succeeded", [("typed" if is_new else "good",)])


@pytest.mark.parametrize("order_of_reverts", [(0, 1), (1, 0)])
def test_two_bad_nights_are_undone_in_either_order(serve, lab, order_of_reverts):
    bridge, good = serve(), customer(1, Name="good", Tier="good")
    bridge.deliver("Customer", good)
    runs = [bridge.deliver("Customer", customer(1, Name="bad", Tier=tier)) for tier in ("bad", "worse")]

    states = [bridge.revert(runs[index])["state"] for index in order_of_reverts]

    assert states == ["partial" if order_of_reverts == (0, 1) else "succeeded", "succeeded"]
    assert (live(lab, "Name", "Tier"), bridge.find("Customer", 1)["kept"]) == ([("good", "good")], good)
    assert counts(bridge.deliver("Customer", good)) == {"unchanged": 1}


def test_the_first_writer_of_a_shared_row_has_its_value_back_for_a_repair(serve, lab):
    bridge = serve(Systems=TWO_SYSTEMS)
    billing = bridge.of("billing")
    bridge.deliver("Customer", customer(1, Name="Ada", Tier="gold"))
    billing.revert(billing.deliver("Customer", customer(1, Tier="wrong")))
    lose(lab, "Customer", 1)

    assert [system.repair()["state"] for system in (bridge, billing)] == ["succeeded"] * 2
    assert live(lab, "Name", "Tier") == [("Ada", "gold")]


def test_the_records_that_came_with_a_run_are_withdrawn_and_older_ones_stay(serve, lab, either_database):
    bridge = serve()
    bridge.deliver("Order", order("older", "nobody"))
    bridge.post("Order", [order("waits", "late"), {"GUIDOrder": "fails", "Total": "?"}])
    run = bridge.deliver("Customer", customer("held", Name="NULL"))
    bridge.deliver("Order", order("later", "nobody"))

    dry, real = bridge.revert(run, dry_run=True), bridge.revert(run)

    assert counts(dry) == counts(real) == {"skipped": 3}
    assert codes(bridge, real) == [(key, "withdrawn") for key in ("fails", "held", "waits")]
    assert [item["key"] for item in bridge.buffer("Order") + bridge.buffer("Customer")] == ["older", "later"]


@pytest.mark.parametrize("change", [{"Name": "bad"}, {"Deleted": True}, None], ids=["update", "delete", "create"])
def test_a_write_that_was_under_way_when_the_run_failed_is_undone_and_the_rest_withdrawn(serve, lab, proxy, change):
    bridge = serve(Meadow={"Concurrency": 1}, RecordPushRetryThreshold=0)
    if change:
        bridge.deliver("Customer", [customer(key, Name="good") for key in "abc"])
    before = live_rows(lab)
    proxy.once(lambda call: call.is_write, lose_reply)
    run = bridge.deliver("Customer", [customer(key, **change or {"Name": "bad"}) for key in "abc"])
    assert (run["state"], run["in_flight"], live_rows(lab) == before) == ("failed", 1, False)

    assert bridge.revert(run)["state"] == "succeeded"
    assert (counts(bridge.run()), live_rows(lab), bridge.reconcile()) == ({}, before, [])


@pytest.mark.parametrize("bare_schema", [False, True])
def test_a_reverted_row_comes_back_without_the_reverted_values(serve, lab, start_lab, bare_schema):
    lab = start_lab(bare_schema=True) if bare_schema else lab
    bridge = serve(Meadow={"ServerURL": lab.url})
    bridge.post("Customer", customer(1, Name="Ada", Tier="wrong", Active=True))
    bridge.revert(bridge.deliver("Order", order(1, 1, Total=5, PlacedAt="2024-01-02 03:04:05")))

    bridge.post("Customer", customer(1, Name="Ada"))
    bridge.deliver("Order", {"GUIDOrder": 1})

    assert live(lab, "Name", "Tier", "Active") == [("Ada", "", 0)]
    assert live(lab, "IDCustomer", "Total", "PlacedAt", entity="Order") == [(0, 0, None)]
    assert (bridge.find("Customer", 1)["kept"], bridge.reconcile()) == (customer(1, Name="Ada"), [])


def test_a_row_that_was_deleted_since_is_restored_without_the_reverted_value(serve, lab):
    bridge = serve()
    changes = ({"Tier": "good"}, {"Tier": "bad"}, {"Deleted": True})
    bridge.revert([bridge.deliver("Customer", customer(1, **change)) for change in changes][1])

    bridge.deliver("Customer", customer(1, Name="back"))

    assert live(lab, "Name", "Tier") == [("back", "good")]


def test_a_refusal_names_the_deleted_row_that_has_the_unique_value_and_its_remedy_works(serve, lab):
    bridge = serve()
    bridge.revert(bridge.deliver("Coupon", {"GUIDCoupon": "old", "Code": "SAVE", "Percent": 99}))

    [problem] = bridge.problems(bridge.deliver("Coupon", {"GUIDCoupon": "new", "Code": "SAVE"}))

    assert f'deleted row with ID 1 and GUID "{guid("Coupon", "old")}"' in problem["detail"]
    assert bridge.deliver("Coupon", {"GUIDCoupon": "old", "$mergedInto": "new"})["state"] == "succeeded"
    assert live(lab, "Code", "Percent", entity="Coupon") == [("SAVE", 0)]


@pytest.mark.parametrize("name", ["bad", "first"], ids=["written", "unchanged"])
def test_a_wrong_version_goes_with_its_run(serve, lab, either_database, name):
    bridge = serve(VersionField="v")
    posts = ({"v": 1, "Name": "first"}, {"v": 999999, "Name": name}, {"v": 2, "Tier": "gold"})
    bridge.revert([bridge.deliver("Customer", customer(1, **post)) for post in posts][1])

    bridge.post("Customer", customer(1, v=1, Tier="late"))
    assert counts(bridge.deliver("Customer", customer(1, v=3, Name="third"))) == {"updated": 1}
    assert live(lab, "Name", "Tier") == [("third", "gold")]


def test_a_lost_row_comes_back_whole_and_links_to_no_stranger(serve, lab):
    bridge = serve()
    bridge.post("Customer", [customer("a"), customer("b")])
    bridge.deliver("Order", [order(1, "a", Total=5), order(2, "b", Total=6)])
    lab.sql("DELETE FROM `Order`")
    lab.sql("UPDATE Customer SET GUIDCustomer = 'stranger' WHERE IDCustomer = 2")

    bridge.deliver("Order", [{"GUIDOrder": key, "Status": "paid"} for key in (1, 2)])

    assert live(lab, "IDCustomer", "Total", "Status", entity="Order") == [(1, 5, "paid"), (0, 6, "paid")]


def test_an_unchanged_link_to_a_deleted_parent_holds_nothing_up_and_a_new_one_waits(serve, lab):
    bridge = serve()
    bridge.post("Customer", [customer("a"), customer("b")])
    bridge.deliver("Order", [order(1, "a"), order(2, "a"), order(3, "b")])
    bridge.deliver("Customer", customer("a", Deleted=True))

    run = bridge.deliver("Order", [order(1, "a", Status="paid"), order(2, "a"), order(3, "a")])

    assert counts(run) == {"updated": 1, "unchanged": 1, "waiting": 1}
    assert live(lab, "IDCustomer", "Status", entity="Order") == [(1, "paid"), (1, ""), (2, "")]


@pytest.mark.parametrize("zone", ["America/Chicago", "Australia/Lord_Howe"])
def test_dates_are_exact_when_meadows_host_is_in_another_zone(serve, lab, zone):
    skipped, twice = "2024-03-10 02:30:00", "2024-11-03 01:30:00"
    dates = ["2024-01-15 10:00:00", "2024-07-15 23:59:59", skipped, "2024-03-10 03:30:00", twice, "1947-09-19 00:00:00"]
    with lab.in_zone(zone):
        bridge = serve()
        bridge.deliver("Order", [{"GUIDOrder": key, "PlacedAt": date} for key, date in enumerate(dates)])
        assert bridge.reconcile() == []
        lab.sql("UPDATE `Order` SET PlacedAt = '2005-04-03 12:00:00' WHERE IDOrder = 1")
        before = live(lab, "PlacedAt", entity="Order")
        run = bridge.deliver("Order", [{"GUIDOrder": key, "PlacedAt": "2030-06-01"} for key in range(len(dates))])

        assert bridge.revert(run)["state"] == "succeeded"
        assert live(lab, "PlacedAt", entity="Order") == before
        assert before[1:] == [(datetime.fromisoformat(date),) for date in dates[1:]]
        assert bridge.reconcile() == [("0", "row_edited", "PlacedAt")]


def test_a_reconcile_names_live_rows_with_our_prefix_that_no_key_holds(serve, lab):
    bridge = serve()
    bridge.deliver("Customer", [customer("held"), customer("forgotten")])
    bridge.http.delete(f"{bridge.entity('Customer')}/guid-map?key=forgotten")
    type_in(lab, "Customer", {"Name": "typed"})

    [problem] = bridge.problems(bridge.run(kind="reconcile"))

    assert (problem["code"], guid("Customer", "forgotten") in problem["detail"]) == ("stray_row", True)


def test_a_run_says_that_it_waits_for_an_interrupted_write(serve, lab, proxy):
    bridge = serve(Meadow={"SettleTime": 60_000})
    proxy.once(lambda call: call.is_write, lose_reply)
    bridge.post("Customer", customer(1))
    failed = bridge.start()
    eventually(lambda: proxy.fault is None)
    bridge.http.post(f"/v1/runs/{failed['id']}/cancel")
    bridge.wait(failed)

    run = bridge.start()

    eventually(lambda: "interrupted write to Customer" in (bridge.get(f"/v1/runs/{run['id']}")["trouble"] or ""))
    bridge.http.post(f"/v1/runs/{run['id']}/cancel")
    assert bridge.wait(run)["trouble"] is None


def test_a_value_that_force_has_put_back_can_be_reverted_in_turn(serve, lab):
    bridge = serve()
    _, bad, worse, _ = (bridge.deliver("Customer", customer(1, Name=name)) for name in ("good", "bad", "worse", "last"))
    bridge.revert(worse, force=True)

    assert (bridge.revert(bad)["state"], live(lab, "Name")) == ("succeeded", [("good",)])
