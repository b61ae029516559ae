"""A small shop with every kind of link and column, and views of Meadow's tables that do not depend on IDs."""

from tests.lab.meadow import MODEL

TREE = {"References": {"GUIDParentCategory": {"Entity": "Category", "Column": "IDParentCategory"}}}
PARENTS = {"IDParentCategory": "Category", "IDBillingCustomer": "Customer"}


def guid(entity, key):
    return f"INTG-DEF-E-{entity}-{key}"


def live_rows(lab):
    """By GUID, with each link as its parent's GUID, or as the number if it leads nowhere."""
    rows = {entity: lab.rows(entity) for entity in MODEL}
    guids = {entity: {row[f"ID{entity}"]: row[f"GUID{entity}"] for row in rows[entity]} for entity in MODEL}

    def shown(column, value):
        return guids[PARENTS.get(column, column[2:])].get(value, value) if column.startswith("ID") else value

    return {
        row[f"GUID{entity}"]: {column: shown(column, row[column]) for column in described["columns"]}
        for entity, described in MODEL.items()
        for row in rows[entity]
        if not row.get("Deleted")
    }


def dump(lab):
    """Returns what restores Meadow to now, with its next IDs too."""
    saved = {entity: lab.rows(entity) for entity in MODEL}

    def restore():
        for entity, rows in saved.items():
            lab.sql(f"TRUNCATE `{entity}`")
            for row in rows:
                lab.sql(f"INSERT INTO `{entity}` VALUES ({', '.join(['%s'] * len(row))})", *row.values())

    return restore


def post_all(bridge, **records):
    for entity, batch in records.items():
        bridge.post(entity, batch)


def monday(bridge):
    post_all(
        bridge,
        Customer=[
            {"GUIDCustomer": key, "Name": key, "Preferences": {"a": [1.5]}} for key in ("ann", "bob", "cy", "di")
        ],
        Order=[{"GUIDOrder": n, "GUIDCustomer": "ann", "Total": "1.005", "Status": "new "} for n in (1, 2, 3)],
        Category=[{"GUIDCategory": "m", "Name": "root"}],
        Book=[{"GUIDBook": 1, "Title": "One"}],
        Author=[{"GUIDAuthor": 1, "Name": "First"}],
        BookAuthorJoin=[{"GUIDBookAuthorJoin": n, "GUIDBook": 1, "GUIDAuthor": 1} for n in ("j1", "j2")],
    )
    assert bridge.run()["state"] == "succeeded"
    bridge.deliver("Customer", {"GUIDCustomer": "di", "Deleted": True})


def tuesday(bridge):
    """Posts creates, updates, deletes, restores and new links, a tree and a cycle among them."""
    post_all(
        bridge,
        Customer=[
            {"GUIDCustomer": "zed", "Name": "Zed", "Active": "yes"},
            {"GUIDCustomer": "eve", "Name": "Eve"},
            {"GUIDCustomer": "bob", "Tier": "Gold", "Preferences": {"b": None}},
            {"GUIDCustomer": "cy", "Deleted": True},
            {"GUIDCustomer": "di", "Name": "Back"},
        ],
        Order=[
            {"GUIDOrder": 1, "GUIDCustomer": "zed", "PlacedAt": "2024-03-01T10:20:30.987+02:00"},
            {"GUIDOrder": 2, "GUIDCustomer": None, "Total": 7},
            {
                "GUIDOrder": 4,
                "_GUIDCustomer": guid("Customer", "eve"),
                "_Dest_IDEntity_IDBillingCustomer_Via_KeyCustomer": "bob",
            },
        ],
        Category=[
            {"GUIDCategory": key, "GUIDParentCategory": parent} for key, parent in ("az", "zm", "xy", "yx", "my")
        ],
        Author=[{"GUIDAuthor": 2, "Name": "Second"}],
        BookAuthorJoin=[
            {"GUIDBookAuthorJoin": "j1", "Deleted": True},
            {"GUIDBookAuthorJoin": "j3", "GUIDBook": 1, "GUIDAuthor": 2},
        ],
    )
