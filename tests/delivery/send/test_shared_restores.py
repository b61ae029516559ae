"""A row that an interrupted run left undeleted, as other keys and systems meet it."""

import pytest

from tests.lab.bridge import counts
from tests.lab.proxy import lose_reply

pytestmark = pytest.mark.usefixtures("either_database")
GUID = "INTG-DEF-E-Customer-1"


@pytest.fixture
def bridge(serve, lab, proxy):
    bridge = serve(Systems={"crm": {}}, RecordPushRetryThreshold=0)
    for record in ({"Name": "old"}, {"Deleted": True}):
        bridge.deliver("Customer", {"GUIDCustomer": 1, **record})
    proxy.once(lambda call: call.is_write, lose_reply)
    assert bridge.deliver("Customer", {"GUIDCustomer": 1, "Name": "new"})["state"] == "failed"
    bridge.http.delete(f"{bridge.entity('Customer')}/records?key=1")
    return bridge


@pytest.mark.parametrize("query", ["", "?key=1"])
def test_it_cannot_be_forgotten_until_it_is_deleted_again(bridge, lab, query):
    path = f"{bridge.entity('Customer')}/guid-map{query}"
    assert bridge.http.delete(path).json()["code"] == "restore_pending"
    bridge.run()
    assert (bridge.http.delete(path).json(), lab.rows("Customer")[0]["Deleted"]) == ({"forgotten": 1}, 1)


def test_it_stays_once_another_system_has_written_it(bridge, lab):
    bridge.of("crm").deliver("Customer", {"_GUIDCustomer": GUID, "Name": "theirs"})
    bridge.run()
    assert [(row["Name"], row["Deleted"]) for row in lab.rows("Customer")] == [("theirs", 0)]


def test_nothing_links_to_it_by_its_guid(bridge):
    assert counts(bridge.of("crm").deliver("Order", {"GUIDOrder": 1, "_GUIDCustomer": GUID})) == {"waiting": 1}
