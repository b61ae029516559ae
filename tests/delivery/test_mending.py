"""One bad record, or a short outage, never blocks the way to a whole delivery."""

import asyncio

import httpx
import pytest

from tests.lab.bridge import counts

pytestmark = pytest.mark.usefixtures("either_database")
MISSPELT = {"GUIDOrder": 1, "Status": "kept", "GUIDCustomer": "c", "_Dest_GUIDCustomer": "IDBilingCustomer"}


def post(bridge, entity, records):
    return bridge.http.post(f"{bridge.entity(entity)}/records", json=records).status_code


def test_a_full_buffer_takes_the_parents_and_corrections_that_empty_it(serve, meadow):
    bridge = serve(Limits={"BufferDepth": 4})
    waiting = [{"GUIDOrder": n, "GUIDCustomer": "late"} for n in range(3)]
    bridge.deliver("Order", [*waiting, {"GUIDOrder": "bad", "Total": "?"}])
    assert post(bridge, "Book", {"GUIDBook": 1}) == 429

    assert post(bridge, "Customer", [{"GUIDCustomer": "late"}, {"GUIDCustomer": "beside it"}]) == 202
    assert post(bridge, "Order", {"GUIDOrder": "bad", "Total": 1}) == 202

    assert post(bridge, "Customer", [{"GUIDCustomer": n} for n in range(3)]) == 429
    assert (counts(bridge.run()), len(meadow.rows("Order"))) == ({"created": 6}, 4)


@pytest.mark.slow
@pytest.mark.parametrize("start", ["Order/Schema", "Customer/Schema", "Customers/", "Orders/", "Order/Upsert"])
@pytest.mark.parametrize("lasts", [3, 1000])
def test_a_gateway_that_answers_404_to_everything_is_an_outage(serve, meadow, proxy, start, lasts):
    bridge, refused = serve(), []
    bridge.deliver("Customer", {"GUIDCustomer": 1})

    async def no_route(call):
        if (refused or call.path.startswith(start)) and len(refused) < lasts:
            refused.append(call)
            return httpx.Response(404, text="no route")
        return None

    proxy.fault = no_route
    run = bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})

    assert (run["state"], counts(run)) == (
        ("succeeded", {"created": 1}) if lasts == 3 else ("failed", {"remaining": 1})
    )
    proxy.fault = None
    assert bridge.run(retry_failed=False)["state"] == "succeeded"
    assert [row["IDCustomer"] for row in meadow.rows("Order")] == [1]


def test_an_entity_that_meadow_lacks_still_fails_alone(serve, meadow):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": 1})
    bridge.post("Custmer", {"GUIDCustmer": 1})

    run = bridge.deliver("Customer", {"GUIDCustomer": 2})

    assert (counts(run), bridge.problems(run)[0]["code"]) == ({"created": 1, "failed": 1}, "unknown_entity")


@pytest.fixture
def small_packets(lab):
    def set_limit(size):
        lab.sql(f"SET GLOBAL max_allowed_packet = {size}")
        lab.kill_server()  # Its connections keep the limit that they were opened with.
        lab.start_server()

    set_limit(1 << 18)
    yield
    set_limit("DEFAULT")


@pytest.mark.slow
@pytest.mark.parametrize("threshold", [0, 1000])
def test_a_record_over_the_databases_packet_size_fails_alone(serve, lab, small_packets, threshold):
    bridge, huge = serve(RecordThresholdForBulkUpsert=threshold), {"Preferences": {"blob": "x" * 4_000_000}}
    bridge.deliver("Customer", {"GUIDCustomer": "old"})
    records = [
        {"GUIDCustomer": "old", **huge},
        {"GUIDCustomer": "new", **huge},
        *({"GUIDCustomer": n} for n in range(20)),
    ]

    run = bridge.deliver("Customer", records)

    assert (counts(run), len(lab.rows("Customer"))) == ({"created": 20, "failed": 2}, 21)
    assert ["max_allowed_packet" in problem["detail"] for problem in bridge.problems(run)] == [True] * 2


@pytest.mark.slow
@pytest.mark.parametrize(("size", "outcome"), [(5000, "failed"), (5, "remaining")])
def test_a_database_that_hangs_up_on_one_record_is_the_records_fault_only_if_it_is_large(
    serve, meadow, proxy, size, outcome
):
    def hang_up(call):
        reply = {"Error": "write ECONNRESET", "Code": "ECONNRESET"}
        return asyncio.sleep(0, httpx.Response(500, json=reply) if b"xxxxx" in call.body else None)

    proxy.fault = hang_up
    run = serve().deliver("Customer", [{"GUIDCustomer": 1}, {"GUIDCustomer": 2, "Notes": "x" * size}])
    assert counts(run) == {"created": 1, outcome: 1}


@pytest.mark.slow
@pytest.mark.parametrize("run_between", [True, False])
@pytest.mark.parametrize(
    ("named", "column"), [({"_Dest_GUIDCustomer": "IDBillingCustomer"}, "IDBillingCustomer"), ({}, "IDCustomer")]
)
def test_a_correct_link_replaces_one_through_a_misspelt_column(serve, meadow, run_between, named, column):
    bridge = serve()
    bridge.post("Customer", {"GUIDCustomer": "c"})
    bridge.post("Order", MISSPELT, run=run_between)
    if run_between:
        bridge.run()

    run = bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "c", **named})

    assert [(row["Status"], row[column]) for row in meadow.rows("Order")] == [("kept", 1)]
    assert [(problem["severity"], problem["code"]) for problem in bridge.problems(run)] == [
        ("warning", "unknown_column")
    ]


@pytest.mark.parametrize("later", [{"GUIDOrder": 1, "Total": 5}, MISSPELT])
def test_a_misspelt_link_is_not_dropped_for_a_post_that_does_not_replace_it(serve, meadow, later):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": "c"})
    bridge.deliver("Order", MISSPELT)

    assert (counts(bridge.deliver("Order", later)), meadow.rows("Order")) == ({"failed": 1}, [])


def test_a_post_without_a_link_does_not_excuse_a_misspelt_one(serve, meadow):
    bridge = serve()
    bridge.post("Customer", {"GUIDCustomer": "c"})
    bridge.deliver(
        "Order", {"GUIDOrder": 1, "_Dest_IDEntity_IDBilingCustomer_Via_KeyCustomer": "c", "GUIDCustomer": "c"}
    )
    assert counts(bridge.deliver("Order", {"GUIDOrder": 1, "Total": 5})) == {"failed": 1}
