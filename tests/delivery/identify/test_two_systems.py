"""A billing system keeps one column of the CRM's customers."""

import random

import pytest

from tests.lab.bridge import counts
from tests.lab.processes import eventually
from tests.lab.proxy import Hold, lose_reply
from tests.lab.typed_rows import BILLING, codes, customer, ids, live, type_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]


@pytest.fixture
def start(serve):
    def both(billing=BILLING, **config):
        crm = {"Entities": {"Customer": {"MatchFields": ["Email"]}}}
        bridge = serve(Systems={"default": crm, "billing": {"Entities": {"Customer": billing}}}, **config)
        return bridge, bridge.of("billing")

    return both


def test_billing_writes_its_column_and_no_other(start, meadow, proxy):
    type_in(meadow, "Customer", {"Email": "typed@x"})
    crm, billing = start()
    crm.deliver("Customer", [customer(1, "typed@x", Name="Ada"), customer(2, "new@x", Name="Bob")])
    proxy.calls.clear()

    run = billing.deliver("Customer", [customer(n, "b@x", Name="?", Active="?", Tier="gold") for n in (1, 2)])
    again = billing.deliver("Customer", [customer(1, Name="other", Tier="gold"), customer(2, Name="other")])

    assert (counts(run), counts(again), codes(billing, run)) == ({"updated": 2}, {"unchanged": 2}, [])
    assert live(meadow, "Name", "Tier") == [("Ada", "gold"), ("Bob", "gold")]
    assert {tuple(call.records[0]) for call in proxy.writes} == {("IDCustomer", "GUIDCustomer", "Tier")}
    assert (billing.find("Customer", 2)["matched_by"], ids(billing)) == ("system default", ids(crm))


def test_a_system_that_creates_rows_fills_them_once_and_then_keeps_to_its_columns(serve, meadow):
    bridge = serve(WritableFields=["Tier"])
    bridge.deliver("Customer", customer(1, Name="first", Tier="a"))
    meadow.sql("UPDATE Customer SET Name = 'by hand'")

    run = bridge.deliver("Customer", customer(1, Name="x" * 100, Tier="b"))

    assert (codes(bridge, run), bridge.reconcile(), counts(bridge.repair())) == ([], [], {"unchanged": 1})
    assert live(meadow, "Name", "Tier") == [("by hand", "b")]
    meadow.reset()
    assert (counts(bridge.repair()), live(meadow, "Name", "Tier")) == ({"created": 1}, [("first", "b")])


@pytest.mark.parametrize("rule", [{"MatchSystem": "default"}, {"MatchFields": ["Email"]}])
def test_a_waiting_record_goes_by_itself_once_the_other_system_has_the_row(start, meadow, rule):
    crm, billing = start({**BILLING, "MatchSystem": None, **rule}, AutoRun={"IntervalSeconds": 0.05})
    assert counts(billing.deliver("Customer", customer(1, "ADA@x", Tier="gold"))) == {"waiting": 1}

    crm.post("Customer", customer(1, "ada@x"))

    eventually(lambda: live(meadow, "Email", "Tier") == [("ada@x", "gold")])


@pytest.mark.parametrize("policy", ["wait", "create"])
def test_no_repeat_reconcile_or_repair_undoes_the_other_systems_delete(start, meadow, policy):
    crm, billing = start({**BILLING, "OnNoMatch": policy})
    crm.deliver("Customer", customer(1, Name="Ada"))
    billing.deliver("Customer", customer(1, Tier="gold"))

    crm.deliver("Customer", customer(1, Deleted=True))

    assert counts(billing.deliver("Customer", customer(1, Tier="gold"))) == {"unchanged": 1}
    assert (billing.reconcile(), counts(billing.repair()), live(meadow, "Name")) == ([], {"unchanged": 1}, [])
    meadow.sql("UPDATE Customer SET Deleted = 0")
    assert (counts(billing.repair()), live(meadow, "Name")) == ({"unchanged": 1}, [("Ada",)])


def test_a_deleted_row_is_not_restored_and_gets_the_waiting_value_when_it_returns(start, meadow):
    crm, billing = start()
    crm.deliver("Customer", [customer(1), customer(2)])
    billing.deliver("Customer", customer(1, Tier="old"))
    crm.deliver("Customer", [customer(n, Deleted=True) for n in (1, 2)])

    run = billing.deliver("Customer", [customer(n, Tier="gold") for n in (1, 2)])

    assert (counts(run), codes(billing, run), live(meadow)) == (
        {"waiting": 2},
        [("1", "no_match"), ("2", "no_match")],
        [],
    )
    crm.deliver("Customer", [customer(1), customer(2)])
    assert (counts(billing.run(retry_waiting=False)), live(meadow, "Tier")) == ({"updated": 2}, [("gold",)] * 2)


@pytest.mark.parametrize("statement", ["UPDATE Customer SET Deleted = 1", "DELETE FROM Customer"])
def test_a_row_that_goes_while_the_write_is_on_its_way_stays_gone(start, meadow, proxy, statement):
    (crm, billing), hold = start(), Hold()
    crm.deliver("Customer", customer(1))
    proxy.once(lambda call: call.is_write, hold)
    run = billing.post("Customer", customer(1, Tier="gold"), run=True)["run"]
    assert hold.reached.wait(30)

    meadow.sql(statement)
    hold.released.set()

    assert (counts(billing.wait(run)), live(meadow)) == ({"waiting": 1}, [])


def test_a_revert_puts_back_only_its_own_columns_and_spares_a_row_that_the_other_has_written(start, meadow):
    crm, billing = start()
    created = crm.deliver("Customer", customer(1, Name="Ada"))
    billing.deliver("Customer", customer(1, Tier="gold"))
    renamed = crm.deliver("Customer", customer(1, Name="bad"))
    lowered = billing.deliver("Customer", customer(1, Tier="bad"))

    crm.revert(renamed)
    assert live(meadow, "Name", "Tier") == [("Ada", "bad")]
    billing.revert(lowered)

    assert codes(crm, crm.revert(created)) == [("1", "changed_since")]
    assert (live(meadow, "Name", "Tier"), crm.reconcile(), billing.reconcile()) == ([("Ada", "gold")], [], [])


def test_a_lost_row_gets_both_systems_columns_and_children_back(start, meadow):
    crm, billing = start()
    crm.deliver("Customer", customer(1, Name="Ada"))
    billing.post("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})
    billing.deliver("Customer", customer(1, Tier="gold"))
    meadow.sql("DELETE FROM Customer")

    assert ("1", "no_match") in codes(billing, billing.repair())
    crm.repair()
    billing.deliver("Customer", customer(1, Tier="gold"))

    assert live(meadow, "IDCustomer", "Name", "Tier") == [(2, "Ada", "gold")]
    assert (live(meadow, "IDCustomer", entity="Order"), billing.reconcile()) == ([(2,)], [])


def test_both_maps_can_be_forgotten(start, meadow):
    crm, billing = start()
    crm.deliver("Customer", customer(1, Name="Ada"))
    billing.deliver("Customer", customer(1, Tier="old"))

    for system in (crm, billing):
        system.http.delete(f"{system.entity('Customer')}/guid-map")
    billing.deliver("Customer", customer(1, Tier="gold"))
    crm.deliver("Customer", customer(1, Name="Ada L"))

    assert live(meadow, "Name", "Tier") == [("Ada L", "gold")]


@pytest.mark.parametrize("seed", [1, 2])
def test_in_any_order_each_column_holds_its_own_systems_last_value(start, meadow, seed):
    type_in(meadow, "Customer", *({"Email": f"{n}@x"} for n in range(3)))
    (crm, billing), dice = start(), random.Random(seed)
    crm.deliver("Customer", [customer(n, f"{n}@x", Name="first") for n in range(5)])
    names, tiers, deleted, waiting = dict.fromkeys(range(5), "first"), dict.fromkeys(range(5), ""), set(), {}
    for _ in range(60):
        key, value, step = dice.randrange(5), dice.choice("ab"), dice.randrange(7)
        if step == 0:
            crm.deliver("Customer", customer(key, Deleted=True))
            deleted.add(key)
        elif step == 1:
            crm.deliver("Customer", customer(key, Name=value))
            names[key], deleted = value, deleted - {key}
        elif step in (2, 3):
            billing.post("Customer", customer(key, Name="billing", Tier=value))
            waiting[key] = value
        elif step == 4:
            system = dice.choice([crm, billing])
            assert (system.reconcile(), counts(system.repair()).keys() <= {"unchanged"}) == ([], True)
        elif key not in deleted | waiting.keys():
            system, field = (crm, "Name") if step == 5 else (billing, "Tier")
            assert system.revert(system.deliver("Customer", customer(key, **{field: "bad"})))["state"] == "succeeded"
        billing.run()
        left = {int(buffered["key"]) for buffered in billing.buffer("Customer")}
        assert left <= deleted
        tiers |= {key: waiting.pop(key) for key in list(waiting) if key not in left}
        expected = [(f"{n}@x", names[n], tiers[n]) for n in range(5) if n not in deleted]
        assert sorted(live(meadow, "Email", "Name", "Tier")) == expected


@pytest.mark.parametrize("policy", ["wait", "create"])
def test_a_late_reply_to_an_update_does_not_undo_a_delete(start, meadow, proxy, policy):
    (crm, billing), hold = start({**BILLING, "OnNoMatch": policy}), Hold(after=True)
    crm.deliver("Customer", customer(1))
    proxy.once(lambda call: call.is_write, hold)
    run = billing.post("Customer", customer(1, Tier="gold"), run=True)["run"]
    assert hold.reached.wait(30)
    crm.deliver("Customer", customer(1, Deleted=True))
    hold.released.set()
    billing.wait(run)

    assert [counts(system.repair()) for system in (billing, crm)] == [{"unchanged": 1}] * 2
    assert live(meadow) == []


def test_a_delete_stands_however_often_the_row_has_come_and_gone_and_whoever_was_first(start, meadow):
    crm, billing = start({**BILLING, "OnNoMatch": "create"})
    crm.deliver("Customer", customer(1))
    billing.deliver("Customer", customer(1, Tier="gold"))
    crm.deliver("Customer", customer(1, Deleted=True))
    crm.deliver("Customer", customer(1))
    meadow.sql("UPDATE Customer SET Deleted = 1")

    crm.deliver("Customer", customer(1, Deleted=True))

    assert counts(billing.deliver("Customer", customer(1, Tier="gold"))) == counts(billing.repair()) == {"unchanged": 1}
    assert live(meadow) == []


def test_a_forced_revert_does_not_restore_what_the_other_system_deleted(start, meadow):
    crm, billing = start()
    crm.deliver("Customer", customer(1))
    run = billing.deliver("Customer", customer(1, Tier="gold"))
    crm.deliver("Customer", customer(1, Deleted=True))

    assert (codes(billing, billing.revert(run, force=True)), live(meadow)) == ([("1", "no_match")], [])


def test_a_create_that_is_tried_again_keeps_to_its_columns(start, meadow, proxy):
    crm, billing = start({"WritableFields": ["Tier"]}, RecordPushRetryThreshold=0)
    proxy.once(lambda call: call.is_write, lose_reply)
    assert billing.deliver("Customer", customer(1, "ada@x", Name="billing", Tier="gold"))["state"] == "failed"
    crm.deliver("Customer", customer(7, "ada@x", Name="Ada"))

    assert (counts(billing.run()), live(meadow, "Name", "Tier")) == ({"created": 1}, [("Ada", "gold")])


def test_billing_is_told_when_the_crms_key_has_another_row(start, meadow):
    type_in(meadow, "Customer", {"Email": "wrong@x"}, {"Email": "right@x"})
    crm, billing = start()
    crm.deliver("Customer", customer(1, "wrong@x"))
    billing.deliver("Customer", customer(1, Tier="old"))

    crm.http.put(f"{crm.entity('Customer')}/guid-map", json={"key": 1, "id": 2})

    assert codes(billing, billing.deliver("Customer", customer(1, Tier="gold"))) == [("1", "match_moved")]


def test_without_kept_records_the_other_systems_write_is_no_edit(start, meadow):
    crm, billing = start(KeepRecords=False)
    crm.deliver("Customer", customer(1, Name="Ada"))
    eventually(lambda: meadow.sql("SELECT 1 FROM Customer WHERE UpdateDate < NOW()"))

    billing.deliver("Customer", customer(1, Tier="gold"))

    assert crm.reconcile() == []
