"""What a create does to deleted rows from meadow 2.0.37, on a real Meadow that is changed to do the same."""

import asyncio

import httpx
import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import LOST
from tests.lab.typed_rows import codes, live

pytestmark = pytest.mark.slow

COUPON = {"GUIDCoupon": "a", "Code": "SPRING", "Percent": 10}
GUID = "INTG-DEF-E-Coupon-a"


@pytest.fixture
def meadow(start_other):
    return start_other("newest")


def coupons(meadow):
    return live(meadow, "IDCoupon", "GUIDCoupon", "Code", "Percent", entity="Coupon")


def deleting_first(meadow, loses_reply=False):
    """Someone deletes the row between our lookup and our write."""

    async def fault(call):
        await asyncio.to_thread(meadow.sql, 'UPDATE "Coupon" SET "Deleted" = 1')
        answer = await call.forward()
        return LOST if loses_reply else answer

    return fault


def test_the_server_does_what_the_newest_does(meadow):
    def send(method, path, record=None):
        return httpx.request(method, meadow.url + path, json=record, trust_env=False).json()

    first = send("POST", "Coupon", {"GUIDCoupon": GUID, "Code": "A", "Percent": 5})
    send("DELETE", f"Coupon/{first['IDCoupon']}")
    send("PUT", "Coupon/Upsert", {"GUIDCoupon": GUID, "Code": "A"})
    for _ in range(2):
        send("POST", "BookAuthorJoins", [{"GUIDBookAuthorJoin": GUID}])

    rows = [(row["GUIDCoupon"][:7], row["Code"][:7], row["Percent"]) for row in meadow.rows("Coupon")]
    assert (rows, len(meadow.rows("BookAuthorJoin"))) == ([("__mdsd_", "__mdsd_", 5), (GUID[:7], "A", 0)], 2)


@pytest.mark.parametrize("threshold", [0, 1000], ids=["batches", "singly"])
@pytest.mark.parametrize("loses_reply", [False, True])
def test_a_row_that_is_deleted_just_before_our_write_keeps_its_id_and_values(
    serve, meadow, proxy, threshold, loses_reply
):
    bridge = serve(RecordThresholdForBulkUpsert=threshold)
    bridge.deliver("Coupon", COUPON)
    [before] = coupons(meadow)
    proxy.once(lambda call: call.is_write, deleting_first(meadow, loses_reply))

    run = bridge.deliver("Coupon", {"GUIDCoupon": "a", "Code": "spring"})

    assert (counts(run), coupons(meadow)) == ({"updated": 1}, [(before[0], GUID, "spring", 10)])
    assert (bridge.guid_map("Coupon")["a"]["id"], bridge.reconcile()) == (before[0], [])


@pytest.mark.parametrize("writes_until_outage", range(1, 8))
def test_the_same_if_meadow_goes_down_at_any_step(serve, meadow, proxy, writes_until_outage):
    bridge = serve(RecordPushRetryThreshold=0)
    bridge.deliver("Coupon", COUPON)
    [before], earlier = coupons(meadow), len(proxy.writes)

    async def fault(call):
        if call.is_write and len(proxy.writes) == earlier + 1:
            return await deleting_first(meadow)(call)
        return httpx.Response(503) if len(proxy.writes) > earlier + writes_until_outage else None

    proxy.fault = fault
    assert bridge.deliver("Coupon", {"GUIDCoupon": "a", "Code": "spring"})["state"] == "failed"
    proxy.fault = None

    assert (counts(bridge.run()), coupons(meadow)) == ({"updated": 1}, [(before[0], GUID, "spring", 10)])


@pytest.mark.parametrize("by_revert", [True, False])
def test_a_restored_row_gets_back_the_unique_value_that_another_row_had_taken(serve, meadow, by_revert):
    bridge = serve()
    bridge.deliver("Coupon", COUPON)
    [before] = coupons(meadow)
    deleting = bridge.deliver("Coupon", {"GUIDCoupon": "a", "Deleted": True})
    bridge.deliver("Coupon", COUPON | {"GUIDCoupon": "b"})

    def restore():
        return bridge.revert(deleting) if by_revert else bridge.deliver("Coupon", {"GUIDCoupon": "a"})

    assert (codes(bridge, restore()), [row[2] for row in coupons(meadow)]) == ([("a", "refused")], ["SPRING"])
    bridge.http.delete(f"{bridge.entity('Coupon')}/records?state=failed")
    bridge.deliver("Coupon", {"GUIDCoupon": "b", "Code": "AUTUMN"})
    assert (restore()["state"], coupons(meadow)[0]) == ("succeeded", before)


def test_a_row_whose_taken_value_we_never_knew_stays_deleted_until_a_post_gives_one(serve, meadow):
    bridge = serve(KeepRecords=False)
    for record in (COUPON, {"GUIDCoupon": "a", "Deleted": True}, COUPON | {"GUIDCoupon": "b"}):
        bridge.deliver("Coupon", record)

    run = bridge.deliver("Coupon", {"GUIDCoupon": "a", "Percent": 20})

    assert (codes(bridge, run), len(coupons(meadow))) == ([("a", "cannot_restore")], 1)
    bridge.deliver("Coupon", {"GUIDCoupon": "a", "Code": "NEW"})
    assert coupons(meadow)[0][1:] == (GUID, "NEW", 20)


@pytest.mark.parametrize("loses_reply", [False, True], ids=["a gateway repeats it", "we repeat it"])
@pytest.mark.parametrize("entity", ["BookAuthorJoin", "Author"])
def test_no_repeated_request_duplicates_a_row(serve, meadow, proxy, entity, loses_reply):
    bridge = serve(BulkCreate=True, RecordThresholdForBulkUpsert=0)

    async def fault(call):
        await call.forward()
        return LOST if loses_reply else None

    proxy.once(lambda call: call.is_write, fault)

    run = bridge.deliver(entity, [{f"GUID{entity}": n} for n in range(5)])

    assert (counts(run), len(meadow.rows(entity))) == ({"created": 5}, 5)
