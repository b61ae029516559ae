"""A write does what its parameters say, or nothing."""

import pytest

from tests.lab.bridge import counts

RUNS = "/v1/systems/default/runs"


def keys(items):
    return sorted(item["key"] for item in items)


@pytest.fixture
def bridge(serve, meadow, either_database):
    """Orders 1 to 3 are delivered; "total", "date" and "date 2" have failed, "child" waits, and "new" is pending."""
    bridge = serve()
    bad = [{"GUIDOrder": "total", "Total": "?"}, *({"GUIDOrder": key, "PlacedAt": "?"} for key in ("date", "date 2"))]
    bridge.deliver("Order", [*({"GUIDOrder": n} for n in (1, 2, 3)), *bad, {"GUIDOrder": "child", "GUIDCustomer": 9}])
    bridge.post("Order", {"GUIDOrder": "new"})
    return bridge


def test_every_write_route_refuses_an_unknown_or_repeated_parameter_and_does_nothing(bridge):
    def state():
        return bridge.buffer("Order"), bridge.guid_map("Order"), bridge.items("/v1/runs")

    before, tried = state(), 0
    values = {
        "system": "default",
        "entity": "Order",
        "snapshot_id": "1",
        "name": "orders",
        "run_id": before[2][0]["id"],
    }
    for pattern, operations in bridge.get("/openapi.json")["paths"].items():
        for method in operations.keys() - {"get"}:
            known = [parameter for parameter in operations[method].get("parameters", ()) if parameter["in"] == "query"]
            single = [parameter["name"] for parameter in known if "array" not in str(parameter["schema"])]
            body = {"GUIDOrder": 4} if pattern.endswith("records") and method == "post" else None
            unknown = "dry_run" if pattern.endswith("events") else "dryrun"  # Senders add parameters of their own.
            for name, query in [(unknown, f"{unknown}=true"), *((name, f"{name}=1&{name}=1") for name in single)]:
                reply = bridge.http.request(method, f"{pattern.format(**values)}?{query}", json=body)
                assert reply.status_code == 422, (method, pattern, query)
                assert "Nothing was done" in reply.json()["detail"] and name in reply.json()["detail"]
                tried += 1

    assert tried > 40
    assert state() == before
    assert len(bridge.buffer("Order", unknown="tolerated")) == 5


def test_a_runs_fields_work_as_parameters(bridge, meadow):
    bridge.post("Order", {"GUIDOrder": 1, "Deleted": True})

    run = bridge.wait(
        bridge.http.post(f"{RUNS}?dry_run=true&entities=Order&entities=Book", json={"force": True}).json()
    )

    assert [row["Deleted"] for row in meadow.rows("Order")] == [0, 0, 0]
    assert counts(run)["deleted"] == 1
    asked = {"entities": ["Order", "Book"], "dry_run": True, "force": True}
    defaults = {"retry_failed": True, "retry_waiting": True, "allow_deletes": False, "repair": False, "run": None}
    defaults |= {"code": None, "field": None, "allow": [], "events": None, "key": None}
    assert run["request"] == {"kind": "integrate", **defaults, **asked}


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "runs?dry_run=true", {"dry_run": False}),
        ("POST", "runs?dry_run=", None),
        ("POST", "runs?entities=Order,Book", None),
        ("POST", "entities/Order/records?allow_deletes=true", {"GUIDOrder": 4}),
        ("DELETE", "entities/Order/guid-map", {"key": "1"}),
        ("DELETE", "entities/Order/guid-map?id=1", None),
    ],
)
def test_a_request_that_cannot_be_followed_whole_is_refused(bridge, method, path, body):
    assert bridge.http.request(method, f"/v1/systems/default/{path}", json=body).status_code == 422
    assert (len(bridge.items("/v1/runs")), len(bridge.buffer("Order")), len(bridge.guid_map("Order"))) == (1, 5, 3)


@pytest.mark.parametrize(
    ("filters", "selected"),
    [
        ({"state": "failed", "code": "refused"}, []),
        ({"state": "failed", "code": "invalid_value", "field": "PlacedAt"}, ["date", "date 2"]),
        ({"code": "missing_reference"}, ["child"]),
        ({"key": ["new", "total", "absent"]}, ["new", "total"]),
        ({"key": ["new", "total"], "state": "failed"}, ["total"]),
        ({"key": "", "state": "failed"}, []),
    ],
)
def test_the_buffers_filters_combine_for_a_list_and_a_discard(bridge, filters, selected):
    everything = keys(bridge.buffer("Order"))
    assert keys(bridge.buffer("Order", limit=1, **filters)) == selected

    reply = bridge.http.delete(f"{bridge.entity('Order')}/records", params=filters).json()

    assert reply == {"discarded": len(selected), "in_flight": 0}
    assert keys(bridge.buffer("Order")) == [key for key in everything if key not in selected]
    assert sum(bridge.overview("Order")[state] for state in ("pending", "waiting", "failed")) == 5 - len(selected)


def test_a_record_that_is_posted_again_leaves_the_group_of_its_old_problem(bridge):
    bridge.post("Order", {"GUIDOrder": "total", "Total": 1})
    assert keys(bridge.buffer("Order", code="invalid_value")) == ["date", "date 2"]


def test_only_the_given_keys_of_the_map_are_shown_and_forgotten(bridge, meadow):
    path = f"{bridge.entity('Order')}/guid-map"
    assert list(bridge.guid_map("Order", key=[1, 3])) == ["1", "3"]

    assert bridge.http.delete(path, params={"key": ""}).json() == {"forgotten": 0}
    assert bridge.http.delete(path, params={"key": [1, 3, 100]}).json() == {"forgotten": 2}

    assert (list(bridge.guid_map("Order")), bridge.overview("Order")["mapped"]) == (["2"], 1)
    assert (
        counts(bridge.deliver("Order", [{"GUIDOrder": 1}, {"GUIDOrder": 2}])).items()
        >= {"updated": 1, "unchanged": 1}.items()
    )
    assert len(meadow.rows("Order")) == 4


def test_runs_are_listed_by_state_and_kind(bridge):
    reconcile = bridge.run(kind="reconcile")
    [first] = bridge.items("/v1/runs", state="partial")

    assert bridge.items("/v1/runs", kind="reconcile") == [reconcile]
    assert bridge.items("/v1/runs", kind="integrate", system="default") == [first]
    assert bridge.items("/v1/runs", kind="reconcile", state="partial") == []


def test_a_field_that_the_body_gives_twice_starts_no_run(bridge):
    reply = bridge.http.post(RUNS, content='{"dry_run": true, "dry_run": false}')
    assert (reply.status_code, len(bridge.items("/v1/runs"))) == (422, 1)
