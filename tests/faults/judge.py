"""Holds Meadow's own tables against what was posted, and against the bridge's map, counts and history."""

from tests.faults.upstream import HELD, TYPED_IN
from tests.lab.bridge import counts


def differences(meadow, api, expected):
    rows, found, deliveries = {}, [], api.items("/v1/runs", kind="integrate")
    for entity in expected:
        stored = [row for row in meadow.rows(entity) if entity != "Coupon" or row["Percent"]]
        rows[entity] = {_key(entity, row): row for row in stored}
        found += [f"{entity}: {len(stored) - len(rows[entity])} duplicates"] * (len(stored) != len(rows[entity]))
        found += _in_map(api, entity, rows[entity])
        found += _in_history(api, entity, rows[entity])
    customers = {row["IDCustomer"]: key for key, row in rows["Customer"].items()}
    for entity, wanted in expected.items():
        live = {key: row for key, row in rows[entity].items() if not row["Deleted"]}
        for key in live.keys() | wanted.keys():
            row = live.get(key)
            row = row and row | {"IDCustomer": customers.get(row.get("IDCustomer"))}
            if row is None or key not in wanted or not wanted[key].items() <= row.items():
                found.append(f"{entity} {key}: expected {wanted.get(key)}, and Meadow has {row}")
    unmatched = (key for key, row in rows["Coupon"].items() if key in TYPED_IN and row["GUIDCoupon"] != f"typed-{key}")
    found += [f"Coupon {key} did not take the row that was typed in" for key in unmatched]
    return found + [f"run {run['id']}: {counts(run)}" for run in deliveries if "failed" in counts(run)]


def of_merges_and_holds(meadow, api, authors):
    """A merged key's row may have another key's GUID, so these go by the map."""
    names = {row["IDAuthor"]: row["Name"] for row in meadow.rows("Author") if not row["Deleted"]}
    mapped = {int(key): names.get(item["id"]) for key, item in api.guid_map("Author").items() if not item["deleted"]}
    found = [f"Author: {difference}" for difference in mapped.items() ^ authors.items()]
    found += [f"Author: {len(names)} live rows for {len(authors)} keys"] * (len(names) != len(authors))
    writes = api.items(f"{api.entity('Book')}/history")
    return found + [
        f"Book {write['key']} was written though held" for write in writes if HELD in write["sent"].values()
    ]


def _key(entity, row):
    return int(row[f"GUID{entity}"].rpartition("-")[2])


def _in_map(api, entity, rows):
    in_meadow = {
        str(key): (row[f"GUID{entity}"], row[f"ID{entity}"], bool(row["Deleted"])) for key, row in rows.items()
    }
    in_map = {key: (item["guid"], item["id"], item["deleted"]) for key, item in api.guid_map(entity).items()}
    yield from (f"{entity} map: {difference}" for difference in in_meadow.items() ^ in_map.items())
    live, overview = sum(not row["Deleted"] for row in rows.values()), api.overview(entity)
    if (shown := [overview[name] for name in ("mapped", "pending", "waiting", "failed")]) != [live, 0, 0, 0]:
        yield f"{entity}: {live} live rows, but the counts are {shown}"


def _in_history(api, entity, rows):
    """Each key's writes, one over the other, must come to its row."""
    told = {}
    for write in reversed(api.items(f"{api.entity(entity)}/history")):
        state = {f"ID{entity}": write["id"], "Deleted": write["outcome"] == "deleted"}
        key = int(write["key"])
        told[key] = told.get(key, {}) | write["sent"] | state
    for key in told.keys() | rows.keys():
        if key not in told or key not in rows or not told[key].items() <= rows[key].items():
            yield f"{entity} {key}: the history comes to {told.get(key)}, and Meadow has {rows.get(key)}"
