"""Sixty customers in a nightly file, with its mapping."""

from collections import Counter

from tests.ingest.files.posting import upload

MAPPING = {
    "Entity": "Customer",
    "GUIDTemplate": "{~D:Record.id~}",
    "Mappings": {"Name": "{~D:Record.name~}", "Email": "{~D:Record.email~}"},
}
CONFIG = {"Mappings": {"m": MAPPING}}
SIXTY = [(str(n), f"Person {n}", f"p{n}@example.com") for n in range(1, 61)]
NO_EMAILS = [(key, name, "") for key, name, _ in SIXTY]


def table(rows, header="id,name,email"):
    return "".join(f"{line}\n" for line in (header, *map(",".join, rows)))


def post(bridge, rows, header="id,name,email", **params):
    response = upload(bridge, "Customer", "customers.csv", table(rows, header), mapping="m", **params)
    assert response.status_code in (200, 202), response.text
    return response.json()


def night(bridge, rows, header="id,name,email", **params):
    post(bridge, rows, header, **params)
    return bridge.run()


def stored(meadow):
    """The live rows, in the form of the file's."""
    rows = (row for row in meadow.rows("Customer") if not row["Deleted"])
    found = ((row["GUIDCustomer"].rpartition("-")[2], row["Name"], row["Email"]) for row in rows)
    return sorted(found, key=lambda row: (len(row[0]), row[0]))


def held(bridge, entity="Customer"):
    groups = bridge.items(f"{bridge.entity(entity)}/problem-groups")
    return dict(sum((Counter({group["code"]: group["held"]}) for group in groups), Counter()))
