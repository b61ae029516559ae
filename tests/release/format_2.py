"""What the stored files of format 2 hold."""

from tests.lab.bridge import counts
from tests.lab.proxy import Hold
from tests.lab.typed_rows import type_in

LINES = {
    "Entity": "OrderLine",
    "Each": "Record.lines",
    "Within": "GUIDOrder",
    "Version": "{~D:Record.v~}",
    "GUIDTemplate": "{~D:Item~}",
    "Mappings": {"GUIDOrder": "{~D:Record.id~}", "Quantity": "{~D:Record.v~}"},
}
ORDERS = {
    "Entity": "Order",
    "Version": "{~D:Record.v~}",
    "GUIDTemplate": "{~D:Record.id~}",
    "Mappings": {"Status": "{~D:Headers.x-status~}"},
}
SETTINGS = {
    "HistoryDays": 36_500,
    "Limits": {"SnapshotHours": 876_000},
    "Systems": {
        "default": {"Entities": {"Customer": {"MatchFields": ["Email"]}, "Category": {"MaxDeleteFraction": 0.1}}},
        "shop": {"Events": [ORDERS, LINES]},
        "erp": {"VersionField": "v", "Entities": {"Product": {"DateFormat": "%d%m%Y"}}},
        "crm": {"RecordThresholdForBulkUpsert": 0, "BulkUpsertBatchSize": 2},
    },
}
EVENTS = "/v1/systems/shop/events"


def fill(service, lab, proxy):
    api, erp = service.api, service.api.of("erp")
    api.deliver("Book", [{"GUIDBook": n, "Title": f"Book {n}"} for n in range(3)])
    lab.sql("UPDATE Book SET UpdateDate = '2020-01-02 03:04:05'")
    assert counts(api.run(kind="clone")) == {"created": 3}

    type_in(lab, "Customer", {"GUIDCustomer": "typed-in", "Email": "ada@example.com", "Name": "typed"})
    api.post("Customer", [{"GUIDCustomer": key, "Email": f"{key}@example.com", "Name": key} for key in ("ada", "bob")])
    api.deliver("Order", {"GUIDOrder": "o", "GUIDCustomer": "ada", "Status": "good"})
    api.post("Customer", [{"GUIDCustomer": "bob", "Deleted": True}, {"GUIDCustomer": "bad", "Name": "bad"}])
    bad = api.deliver("Order", {"GUIDOrder": "o", "GUIDCustomer": "bad", "Status": "bad"})
    assert counts(bad) == {"created": 1, "updated": 1, "deleted": 1}

    erp.post("Product", {"GUIDProduct": 1, "v": "31012024", "Name": "January"})
    erp.deliver("Author", [{"GUIDAuthor": key, "v": 5, "Name": key} for key in ("live", "gone")])
    erp.deliver("Author", {"GUIDAuthor": "gone", "v": 6, "Deleted": True})

    for version, lines in enumerate((["a", "b"], ["b", "c"]), 1):
        api.http.post(EVENTS, json={"id": 1, "v": version, "lines": lines}, headers={"X-Status": "paid"})
        api.of("shop").run()
    for status, keys in (("first", [2, 3]), ("second", [4])):
        events = [{"id": key, "old_v": 1, "lines": []} for key in keys]
        assert api.http.post(EVENTS, json=events, headers={"X-Status": status, "X-Gate-Pass": "hush"}).json()[
            "rejected"
        ]

    api.deliver("Category", [{"GUIDCategory": n, "Name": f"C{n}"} for n in range(3)])
    assert counts(api.deliver("Category", [{"GUIDCategory": n, "Deleted": True} for n in range(2)])) == {"waiting": 2}
    snapshot = api.http.post(f"{api.entity('Book')}/snapshots").json()["id"]
    api.post("Book", {"GUIDBook": 0, "Title": "Book 0"}, snapshot=snapshot)

    hold, before = Hold(after=True), len(proxy.writes)
    proxy.once(lambda call: len(proxy.writes) == before + 2, hold)
    api.of("crm").post("Coupon", [{"GUIDCoupon": n, "Code": f"C{n}"} for n in range(6)], run=True)
    assert hold.reached.wait(30)
    service.kill()
    hold.released.set()
