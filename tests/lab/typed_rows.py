"""Rows that were in Meadow before the bridge."""

from uuid import uuid4

BY_EMAIL = {"Systems": {"default": {"Entities": {"Customer": {"MatchFields": ["Email"]}}}}}
BILLING = {"MatchSystem": "default", "OnNoMatch": "wait", "WritableFields": ["Tier"]}


def type_in(meadow, entity, *rows):
    """Rows with the same columns, each with a GUID as Meadow would give it unless it has one. Returns their IDs."""
    rows = [{f"GUID{entity}": str(uuid4()), **row} for row in rows]
    places = f"({', '.join(['%s'] * len(rows[0]))})"
    values = (value for row in rows for value in row.values())
    meadow.sql(f"INSERT INTO `{entity}` ({', '.join(rows[0])}) VALUES {', '.join([places] * len(rows))}", *values)
    newest = meadow.sql(f"SELECT ID{entity} AS id FROM `{entity}` ORDER BY 1 DESC LIMIT {len(rows)}")
    return [row["id"] for row in reversed(newest)]


def customer(key, email=None, **fields):
    return {"GUIDCustomer": key, **({} if email is None else {"Email": email}), **fields}


def live(meadow, *columns, entity="Customer"):
    return [tuple(row[column] for column in columns) for row in meadow.rows(entity) if not row.get("Deleted")]


def codes(bridge, run):
    return sorted((problem["key"], problem["code"]) for problem in bridge.problems(run))


def ids(bridge, entity="Customer"):
    return {key: item["id"] for key, item in bridge.guid_map(entity).items()}
