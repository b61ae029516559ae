"""A clone's destination as a test sees it, and ways to fill and change Meadow."""

import json
from datetime import datetime
from decimal import Decimal

import httpx
import sqlalchemy as sa

LONG_AGO = "2020-01-02 03:04:05"


class Copy:
    def __init__(self, url, lab):
        self.url, self.lab = url, lab
        spelled = url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg:")
        self.engine = sa.create_engine(spelled, poolclass=sa.NullPool)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.dispose()

    def config(self, *tables, **sync):
        options = {"SyncEntityList": list(tables), "SyncDeletedRecords": True, **sync}
        return {"Destination": {"URL": self.url}, "Sync": options}

    def sql(self, statement):
        """Names are quoted as in standard SQL."""
        with self.engine.begin() as connection:
            mysql = connection.dialect.name == "mysql"
            result = connection.exec_driver_sql(statement.replace('"', "`") if mysql else statement)
            return [dict(row) for row in result.mappings()] if result.returns_rows else None

    def tables(self):
        return sa.inspect(self.engine).get_table_names()

    def rows(self, table):
        return self.sql(f'SELECT * FROM "{table}" ORDER BY "ID{table}"')

    def ids(self, table):
        return [row[f"ID{table}"] for row in self.rows(table)] if table in self.tables() else []

    def assert_equal(self, *tables):
        for table in tables:
            assert list(map(_plain, self.rows(table))) == list(map(_plain, self.lab.rows(table)))


def _plain(row):
    """SQLite has neither dates nor decimals, and Meadow serves JSON parsed, with null as {}."""
    plain = dict(row)
    for name, value in row.items():
        if name == "Preferences":
            plain[name] = json.loads(value or "{}")
        elif name in ("Price", "Total") and value is not None:
            plain[name] = Decimal(str(value))
        elif name.endswith(("Date", "At")) and isinstance(value, str):
            plain[name] = datetime.fromisoformat(value).replace(tzinfo=None)
    return plain


def add_books(lab, number, first=1):
    """The rows are stamped long ago, so that no overlap reads them again."""
    lab.sql(
        "INSERT INTO Book (IDBook, GUIDBook, Title, CreateDate, UpdateDate) "
        f"SELECT seq, CONCAT('book-', seq), CONCAT('Title ', seq), %s, %s FROM seq_{first}_to_{first + number - 1}",
        LONG_AGO,
        LONG_AGO,
    )


def ask(lab, method, path, body=None):
    response = httpx.request(method, lab.url + path, json=body)
    assert response.status_code == 200, response.text


def retitle(lab, book, title):
    ask(lab, "PUT", "Book", {"IDBook": book, "Title": title})


def is_page(call):
    return "s/FilteredTo/" in call.path


def page_after(book):
    return lambda call: call.path.startswith(f"Books/FilteredTo/FBV~IDBook~GT~{book}~")


def clone(bridge, **request):
    return bridge.run(kind="clone", **request)


def codes(bridge, run):
    return [(problem["code"], problem["key"]) for problem in bridge.problems(run)]
