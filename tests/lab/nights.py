"""A shop's nightly export of linked tables, and the ordinary changes between two nights."""

import csv
import io
from copy import deepcopy
from decimal import Decimal

from tests.ingest.files.posting import upload
from tests.lab.shop import live_rows

# Each entity's fields, with the columns that they are made from.
FIELDS = {
    "Customer": {"Name": "name", "Email": "email"},
    "Product": {"Name": "name", "Price": "price"},
    "Order": {"GUIDCustomer": "customer", "Total": "total", "PlacedAt": "placed"},
    "OrderLine": {"GUIDOrder": "order", "GUIDProduct": "product", "Quantity": "quantity"},
}
LINKS = [("Order", "customer", "Customer"), ("OrderLine", "order", "Order"), ("OrderLine", "product", "Product")]
_SIZES = {"Customer": 60, "Product": 60, "Order": 70, "OrderLine": 120}
_EDITED = {"Customer": "email", "Product": "price", "Order": "total", "OrderLine": "quantity"}

MAPPINGS = {
    entity: {
        "Entity": entity,
        "GUIDTemplate": "{~D:Record.id~}",
        "Mappings": {field: f"{{~D:Record.{column}~}}" for field, column in fields.items()},
        **({"DeleteWhen": {"Record.active": {"Not": "Y"}}} if entity == "Customer" else {}),
    }
    for entity, fields in FIELDS.items()
}


def _word(chance):
    return "".join(chance.choice("bdfgklmnprst") + chance.choice("aeiou") for _ in range(4))


def _row(entity, key, tables, chance):
    amount = f"{chance.randrange(100, 99_999) / 100:.2f}"
    row = {
        "Customer": {"name": _word(chance).title(), "active": "Y", "email": f"{_word(chance)}@example.com"},
        "Product": {"name": _word(chance).title(), "price": amount},
        "Order": {"placed": f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}", "total": amount},
        "OrderLine": {"quantity": str(chance.randint(1, 500))},
    }[entity]
    links = {column: chance.choice(tables[parent])["id"] for child, column, parent in LINKS if child == entity}
    return {"id": str(key), **links, **row}


def first_night(chance):
    tables = {}
    for entity, size in _SIZES.items():
        tables[entity] = [_row(entity, key, tables, chance) for key in range(1, size + 1)]
    return tables


def next_night(before, chance):
    """Some rows are edited, blanked or new. A few are gone with their children, one from a table's end."""
    tables, shortened = deepcopy(before), chance.choice(list(before))
    for entity, rows in tables.items():
        rows.remove(rows[-1] if entity == shortened else chance.choice(rows[:-5]))
        for _, column, parent in (link for link in LINKS if link[0] == entity):
            keys = {row["id"] for row in tables[parent]}
            rows[:] = [row for row in rows if row[column] in keys]
        for row in chance.sample(rows, 5):
            row[_EDITED[entity]] = _row(entity, 0, tables, chance)[_EDITED[entity]]
        start = max(int(row["id"]) for row in before[entity]) + 1
        rows += [_row(entity, key, tables, chance) for key in range(start, start + chance.choice([0, 4]))]
    for row in chance.sample(tables["Customer"], 2):
        row["email"] = ""
    return tables


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([list(rows[0]), *(row.values() for row in rows)])
    return text.getvalue()


def send(bridge, files):
    """Each file is a snapshot, and may be refused. Returns the one run that takes them all."""
    for entity, text in files.items():
        response = upload(bridge, entity, f"{entity}.csv", text, mapping=entity, snapshot=True)
        assert response.status_code in (202, 422), response.text
    return bridge.run()


def as_meant(tables):
    return {
        (entity, row["id"]): {field.replace("GUID", "ID"): row[column] for field, column in FIELDS[entity].items()}
        for entity, rows in tables.items()
        for row in rows
    }


def in_meadow(lab):
    """The live rows, in the form of `as_meant`."""

    def as_text(column, value):
        if column.startswith("ID"):
            return str(value).rpartition("-")[2] if isinstance(value, str) else f"the ID {value}"
        return f"{value:.2f}" if isinstance(value, Decimal) else str(value or "").removesuffix(" 00:00:00")

    found = {tuple(guid.split("-", 4)[3:]): row for guid, row in live_rows(lab).items()}
    columns = {entity: [field.replace("GUID", "ID") for field in fields] for entity, fields in FIELDS.items()}
    return {name: {column: as_text(column, row[column]) for column in columns[name[0]]} for name, row in found.items()}
