"""A deleted row comes back only with the record that restores it."""

import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import Hold, lose_reply

pytestmark = pytest.mark.usefixtures("either_database")
REFUSED = {"GUIDCoupon": "b", "Code": "a"}


def is_undelete(call):
    return "/Undelete/" in call.path


def delete_b(bridge):
    bridge.deliver("Coupon", [{"GUIDCoupon": code, "Code": code} for code in "ab"])
    bridge.deliver("Coupon", {"GUIDCoupon": "b", "Deleted": True})


def live_codes(meadow):
    return sorted(row["Code"] for row in meadow.rows("Coupon") if not row["Deleted"])


@pytest.mark.parametrize("retries", [5, 0])
def test_a_refused_record_leaves_its_row_deleted_when_the_undeletes_reply_is_lost(serve, meadow, proxy, retries):
    bridge = serve(RecordPushRetryThreshold=retries)
    delete_b(bridge)
    proxy.once(is_undelete, lose_reply)

    run = bridge.deliver("Coupon", REFUSED)

    assert counts(run if retries else bridge.run()) == {"failed": 1}
    assert (live_codes(meadow), bridge.guid_map("Coupon")["b"]["deleted"]) == (["a"], True)


@pytest.mark.parametrize(("record", "live"), [(REFUSED, ["a"]), ({"GUIDCoupon": "b", "Code": "c"}, ["a", "c"])])
def test_a_run_that_dies_after_an_undelete_ends_with_the_new_values_or_the_row_deleted(
    launch, meadow, proxy, record, live
):
    service, hold = launch(), Hold(after=True)
    delete_b(service.api)
    proxy.once(is_undelete, hold)
    run = service.api.post("Coupon", record, run=True)["run"]
    assert hold.reached.wait(30)
    service.kill()
    hold.released.set()

    service.start_after_lease()

    service.api.wait(run)
    assert (live_codes(meadow), service.api.overview("Coupon")["mapped"]) == (live, len(live))


@pytest.mark.parametrize("cancel", [False, True])
def test_a_record_that_is_discarded_after_its_undelete_leaves_the_row_deleted(serve, meadow, proxy, cancel):
    bridge, hold = serve(), Hold(after=True)
    delete_b(bridge)
    proxy.once(is_undelete, hold)
    run = bridge.post("Coupon", {"GUIDCoupon": "b", "Code": "c"}, run=True)["run"]
    assert hold.reached.wait(30)
    if cancel:
        bridge.http.post(f"/v1/runs/{run['id']}/cancel")
    bridge.http.delete(f"{bridge.entity('Coupon')}/records?key=b")
    hold.released.set()
    bridge.wait(run)

    assert (counts(bridge.run()), live_codes(meadow)) == ({}, ["a"])
