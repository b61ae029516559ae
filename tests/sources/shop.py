"""One small shop, saved in each way that `push` reads."""

import csv
import gzip
import io
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import sqlalchemy as sa

from app.store.engine.urls import with_driver

TABLES = {
    "people": [
        ("id", "first", "last", "code", "spent"),
        (1, " Ada", "Lée", "G", 60.25),
        (2, "Bob", None, "S", 10),
        (3, "Cy", "Few", "G", 9.99),
    ],
    "Orders 2024": [("no", "person", "price", "quantity"), ("007", 1, 0.1, 3), ("008", 2, 19.99, 2)],
    "notes": [("id", "text"), (1, "Nobody reads this")],
}
TYPES = {
    "id": sa.Integer,
    "spent": sa.Numeric(8, 2),
    "price": sa.Float(53),
    "quantity": sa.Integer,
    "person": sa.Integer,
}
MAPPINGS = {
    "people": {
        "Entity": "Customer",
        "From": "People",
        "Where": "Record.spent >= 10",
        "Lookups": {"tier": {"G": "gold", "S": "silver"}},
        "GUIDTemplate": "{~D:Record.id~}",
        "Mappings": {
            "Name": {"Formula": 'JOIN(" ", TRIM(Record.first), UPPER(Record.last))'},
            "Tier": {"Formula": 'LOOKUP("tier", Record.code)'},
            "Active": {"Formula": "Record.spent * 2 > 100"},
        },
    },
    "orders": {
        "Entity": "Order",
        "From": "orders *",
        "GUIDTemplate": "{~D:Record.no~}",
        "Mappings": {"GUIDCustomer": "{~D:Record.person~}", "Total": {"Formula": "Record.price * Record.quantity"}},
    },
}


def as_csv(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def as_xml(rows):
    header, *body = rows
    cells = (
        [f"<{name}>{escape(str(cell or ''))}</{name}>" for name, cell in zip(header, row, strict=True)] for row in body
    )
    return f"<all>{''.join(f'''<row>{''.join(row)}</row>''' for row in cells)}</all>".encode()


def folder(place, tables=TABLES):
    (path := place / "export").mkdir(exist_ok=True)
    (path / ".DS_Store").write_bytes(b"\0")
    for name, rows in tables.items():
        packed = name == "people"
        (path / f"{name}.{'xml.gz' if packed else 'csv'}").write_bytes(
            gzip.compress(as_xml(rows)) if packed else as_csv(rows)
        )
    return str(path)


def archive(place, tables=TABLES):
    with zipfile.ZipFile(path := place / "export.zip", "w", zipfile.ZIP_DEFLATED) as file:
        for name, rows in tables.items():
            file.writestr(f"../export/{name}.csv", as_csv(rows))
            file.writestr(f"__MACOSX/export/._{name}.csv", b"\0")
    return str(path)


def workbook(place, tables=TABLES):
    book = openpyxl.Workbook()
    for name, rows in tables.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path := place / "export.xlsx")
    return str(path)


def database(place, tables=TABLES, url=None):
    url = url or f"sqlite:///{place}/shop.db"
    with sa.create_engine(with_driver(sa.make_url(url), ""), poolclass=sa.NullPool).begin() as connection:
        for name, (header, *body) in tables.items():
            columns = (sa.Column(it, TYPES.get(it, sa.String(40)), primary_key=it == header[0]) for it in header)
            table = sa.Table(name, sa.MetaData(), *columns)
            table.drop(connection, checkfirst=True)
            table.create(connection)
            for row in body:
                connection.execute(table.insert().values(row))
    return url
