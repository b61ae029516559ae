"""A snapshot deletes this system's other rows, and never because an upload went wrong."""

import json

import pytest

from app.cli import remote, targets
from app.cli.commands.push import push
from app.files import large_dict
from tests.ingest.events.senders import table, tally
from tests.lab.bridge import counts
from tests.lab.typed_rows import BILLING, live, type_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database")]


def customers(keys, **fields):
    return [{"GUIDCustomer": key, "Name": f"N{key}", **fields} for key in keys]


def live_keys(meadow):
    return sorted(map(int, table(meadow, "Customer")))


def snapshot(bridge, records, **params):
    reply = bridge.post("Customer", records, snapshot=True, run=True, **params)
    bridge.wait(reply["run"])
    return tally(reply)


def opened(bridge):
    reply = bridge.http.post(f"{bridge.entity('Customer')}/snapshots")
    assert reply.status_code == 201
    return reply.json()["id"]


def close(bridge, snapshot_id, **params):
    return bridge.http.post(f"{bridge.entity('Customer')}/snapshots/{snapshot_id}/close", params=params)


def test_only_this_systems_keys_of_that_entity_go_whether_delivered_or_buffered(serve, meadow):
    bridge = serve(Systems={"other": {}})
    type_in(meadow, "Customer", {"Name": "typed"})
    bridge.of("other").deliver("Customer", {"GUIDCustomer": 2, "Name": "other's"})
    bridge.deliver("Book", {"GUIDBook": 2})
    bridge.deliver("Customer", [*customers([1, 2]), *customers([3], Active="?")])
    bridge.post("Customer", customers([4]))

    preview = bridge.post("Customer", customers([1]), snapshot=True, dry_run=True)
    assert sorted(preview["removed_keys"]["Customer"]) == ["2", "3", "4"]
    assert counts(preview["run"]) == {"deleted": 1, "unchanged": 1}
    assert snapshot(bridge, customers([1])) == {"accepted": 1, "removed": 3}

    assert live(meadow, "Name") == [("typed",), ("other's",), ("N1",)]
    assert (len(table(meadow, "Book")), bridge.buffer("Customer")) == (1, [])
    assert snapshot(bridge, customers([1])) == {"accepted": 1}
    assert snapshot(bridge, [], expect=0) == {"removed": 1}


def test_a_row_that_is_only_shared_stays(serve, meadow):
    bridge = serve(Systems={"billing": BILLING})
    bridge.deliver("Customer", customers([1, 2]))
    bridge.of("billing").deliver("Customer", customers([1, 2], Tier="gold"))

    reply = bridge.of("billing").post("Customer", customers([1], Tier="gold"), snapshot=True)
    bridge.of("billing").run()

    assert ([warning["code"] for warning in reply["warnings"]], live_keys(meadow)) == (["not_removed"], [1, 2])


@pytest.mark.parametrize(
    ("body", "query"),
    [
        ("[]", ""),
        ("", "&format=csv"),
        ("GUIDCustomer,Name\n", "&format=csv"),
        ("GUIDCustomer,Name,Tier\n1,new,a\n2,N", "&format=csv"),
        ('[{"GUIDCustomer": 1, "Name": "new"}, {"GUIDCus', ""),
        ('[{"GUIDCustomer": 1, "Name": "new"}, {"Name": "no key"}]', ""),
        ('[{"GUIDCustomer": 1, "Name": "new"}, {"Name": "no key"}]', "&partial=true"),
        ('[{"GUIDCustomer": 1, "Name": "new"}]', "&expect=3"),
        ('[{"id": 1}]', "&mapping=books&expect=1"),
    ],
)
def test_a_torn_empty_or_refused_snapshot_stores_nothing(serve, meadow, body, query):
    bridge = serve(Mappings={"books": {"Entity": "Book", "GUIDTemplate": "{~D:Record.id~}"}})
    bridge.deliver("Customer", customers([1, 2, 3]))

    reply = bridge.http.post(f"{bridge.entity('Customer')}/records?snapshot=true{query}", content=body)

    assert (reply.status_code, bridge.buffer("Customer"), bridge.buffer("Book")) == (422, [], [])


@pytest.mark.parametrize(
    ("config", "rows", "lacking", "is_held"),
    [
        ({}, 20, 10, False),
        ({}, 20, 11, True),
        ({}, 100, 20, False),
        ({}, 100, 21, True),
        ({"MaxDeleteFraction": 0.1}, 20, 3, True),
        ({"MaxDeleteFraction": 0.9}, 20, 18, False),
    ],
)
def test_the_guard(serve, meadow, config, rows, lacking, is_held):
    bridge = serve(**config)
    bridge.deliver("Customer", customers(range(rows)))

    assert snapshot(bridge, customers(range(lacking, rows))).get("held") == (lacking if is_held else None)
    bridge.run()

    assert len(live_keys(meadow)) == rows - lacking * (not is_held)
    bridge.run(allow_deletes=True)
    assert live_keys(meadow) == list(range(lacking, rows))


@pytest.mark.parametrize("config", [{}, {"MaxDeleteFraction": 0.2}, {"VersionField": "v"}])
def test_a_whole_export_withdraws_the_held_deletes_of_a_cut_one_and_frees_the_right_ones(serve, meadow, config):
    bridge = serve(**config)
    snapshot(bridge, customers(range(50), v=2))
    assert snapshot(bridge, customers(range(10), v=2))["held"] == 40

    snapshot(bridge, customers(range(48), v=1))

    assert (live_keys(meadow), bridge.buffer("Customer")) == (list(range(48)), [])
    snapshot(bridge, customers(range(50), v=2))
    assert live_keys(meadow) == list(range(50))


def test_in_parts_only_the_close_removes_and_never_a_key_posted_since_the_opening(serve, meadow):
    bridge = serve()
    bridge.deliver("Customer", customers(range(5)))
    snapshot_id = opened(bridge)
    for part in ([0], [1], [1]):
        bridge.http.post(
            f"{bridge.entity('Customer')}/records?snapshot={snapshot_id}",
            json=customers(part),
            headers={"Idempotency-Key": str(part)},
        )
    bridge.deliver("Customer", customers([2, 9]))
    assert live_keys(meadow) == [0, 1, 2, 3, 4, 9]

    assert close(bridge, snapshot_id, expect=3).status_code == 422
    assert close(bridge, snapshot_id, dry_run=True).json()["removed_keys"] == {"Customer": ["3", "4"]}
    bridge.wait(close(bridge, snapshot_id, run=True).json()["run"])

    assert live_keys(meadow) == [0, 1, 2, 9]
    assert close(bridge, snapshot_id).status_code == 404


def test_a_close_is_refused_with_no_part_after_a_refused_one_and_after_expiry(serve, meadow, clock):
    bridge = serve()
    bridge.deliver("Customer", customers(range(5)))
    first, second = opened(bridge), opened(bridge)
    assert close(bridge, first).status_code == 422
    bridge.post("Customer", customers([0]), snapshot=first)
    bridge.http.post(f"{bridge.entity('Customer')}/records?snapshot={first}", json=[*customers([1]), {}])

    assert "refused" in close(bridge, first).json()["detail"]
    bridge.post("Customer", customers([1, 2]), snapshot=first)
    assert close(bridge, first, expect=3).json()["removed"] == 2
    bridge.post("Customer", customers([0]), snapshot=second)
    clock.advance(25 * 3600)
    assert close(bridge, second).status_code == 404
    bridge.prune()
    assert second not in bridge.stored_text()


def test_a_push_too_large_for_one_request_goes_in_parts(serve, meadow, tmp_path, monkeypatch):
    bridge = serve(Systems={"default": {"Entities": {"Book": {"KeyFields": ["Title", "ISBN"]}}}})
    books = [{"Title": "t", "ISBN": n} for n in range(4)]
    bridge.post("Book", books)
    bridge.deliver("Customer", customers(range(7)))
    (file := tmp_path / "all.json").write_text(json.dumps({"Customer": customers(range(5)), "Book": books[:3]}))
    monkeypatch.setattr(remote, "_MOST_RECORDS", 3)
    monkeypatch.setattr(targets, "configure_logging", lambda level: None)

    push([file], server=bridge.address, snapshot=True)

    assert live_keys(meadow) == list(range(5))
    assert sorted(live(meadow, "ISBN", entity="Book")) == [("0",), ("1",), ("2",)]


def test_a_repeated_key_is_still_told_beyond_what_memory_holds(serve, monkeypatch):
    monkeypatch.setattr(large_dict, "_MOST_IN_MEMORY", 2)

    reply = serve().post("Customer", "GUIDCustomer,Name\n1,a\n2,b\n3,c\n4,d\n3,c\n4,other\n1,other\n", format="csv")

    assert [(warning["code"], warning["count"]) for warning in reply["warnings"]] == [("repeated_key", 2)]


def test_a_part_that_is_refused_for_its_query_stops_the_close(serve, meadow):
    bridge = serve()
    snapshot_id = opened(bridge)
    bridge.post("Customer", customers([0]), snapshot=snapshot_id)
    bridge.http.post(f"{bridge.entity('Customer')}/records?snapshot={snapshot_id}&expect=many", json=customers([1]))

    assert "refused" in close(bridge, snapshot_id).json()["detail"]


def test_a_cut_snapshot_drops_no_undelivered_records(serve, meadow):
    bridge = serve()
    bridge.post("Customer", customers(range(50)), snapshot=True)

    reply = bridge.post("Customer", customers(range(5)), snapshot=True)

    assert [(warning["code"], warning["count"]) for warning in reply["warnings"]] == [("still_buffered", 45)]
    assert len(bridge.buffer("Customer")) == 50
    assert bridge.post("Customer", customers(range(5)), snapshot=True, allow_deletes=True)["removed"] == 45


def test_a_row_that_was_only_addressed_stays_and_deletes_that_are_off_are_told(serve, meadow):
    bridge = serve(Systems={"careful": {"PerformDeletes": False}})
    type_in(meadow, "Customer", {"GUIDCustomer": "typed-by-hand", "Name": "typed"})
    bridge.deliver("Customer", {"_GUIDCustomer": "typed-by-hand", "Tier": "gold"})
    bridge.of("careful").deliver("Customer", customers([2]))

    for system, code in [("default", "not_removed"), ("careful", "deletes_off")]:
        reply = bridge.of(system).post("Customer", [], snapshot=True, expect=0)
        bridge.of(system).run()
        assert ([warning["code"] for warning in reply["warnings"]], reply["removed"]) == ([code], 0)

    assert live(meadow, "Name") == [("typed",), ("N2",)]
