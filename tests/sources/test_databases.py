import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
import sqlalchemy as sa

from app.errors import RunFailure
from app.sources.databases import Database
from app.store.engine.urls import with_driver
from tests.lab.processes import free_port


def execute(url, *statements):
    with sa.create_engine(with_driver(sa.make_url(url), ""), poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def values(url, name, schemas=()):
    with Database(url).tables(schemas) as tables:
        return [list(row.value.values()) for table in tables if table.name == name for row in table.rows()]


def test_sqlite_gives_what_is_stored_whatever_the_declared_type(tmp_path):
    url = f"sqlite:///{tmp_path}/a b#.db"
    execute(
        url,
        'CREATE TABLE "order" (id INTEGER PRIMARY KEY, "the price" NUMERIC(10,2), day DATETIME, b BLOB, n INT)',
        """INSERT INTO "order" VALUES (1, 0.125, 'yesterday', x'00ff', 9007199254740993),
        (2, 1e999, NULL, NULL, '007x')""",
    )
    assert values(url, "order") == [
        [1, Decimal("0.125"), "yesterday", "00ff", 2**53 + 1],
        [2, "inf", None, None, "007x"],
    ]


def test_postgresql_types_are_exact(postgres):
    url = postgres.new_database()
    execute(
        url,
        "CREATE SCHEMA sales",
        """CREATE VIEW sales.kinds AS SELECT 12345678901234567890.123456789 AS a, 0.1::float8 AS b, 'x'::char(4) AS c,
        '2024-03-01 10:00:00.000001'::timestamp AS d, '{"n": 0.12345678901234567890123}'::jsonb AS e, ARRAY[1.5] AS f,
        true AS g, '-01:00:00.5'::interval AS h, '00000000-0000-0000-0000-000000000001'::uuid AS i""",
    )
    assert values(url, "sales.kinds", {"sales"}) == [
        [
            *(Decimal("12345678901234567890.123456789"), Decimal("0.1"), "x", "2024-03-01T10:00:00.000001"),
            *({"n": Decimal("0.12345678901234567890123")}, [Decimal("1.5")], True, "-01:00:00.500000"),
            "00000000-0000-0000-0000-000000000001",
        ]
    ]


def test_mysql_types_are_exact(lab):
    lab.sql("CREATE OR REPLACE DATABASE source")
    url = f"mysql://root@127.0.0.1:{lab.db_port}/source"
    execute(
        url,
        "CREATE TABLE kinds (a DECIMAL(30,10), b BIT(1), c TIMESTAMP, d BIGINT UNSIGNED, e VARCHAR(4) CHARSET utf8mb4)",
        "SET time_zone = '+02:00'",
        "INSERT INTO kinds VALUES (12345678901234567890.0000000001, 1, '2024-03-01 12:00', 18446744073709551615, '😀')",
    )
    assert values(url, "kinds") == [
        [Decimal("12345678901234567890.0000000001"), 1, "2024-03-01T10:00:00+00:00", 2**64 - 1, "😀"]
    ]


def test_all_tables_are_read_as_of_one_moment(empty_database):
    if empty_database.startswith("sqlite"):
        with closing(sqlite3.connect(sa.make_url(empty_database).database)) as file:
            file.execute("PRAGMA journal_mode = WAL")  # Otherwise the writer below would have to wait.
    execute(empty_database, "CREATE TABLE a (id INT)", "CREATE TABLE b (id INT)", "INSERT INTO a VALUES (1)")
    with Database(empty_database).tables(()) as (first, second):
        assert len(list(first.rows())) == 1
        execute(empty_database, "INSERT INTO b VALUES (1)")
        assert list(second.rows()) == []
    assert values(empty_database, "b") == [[1]]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter22@127.0.0.1:{port}/shop",
        "postgresql://me@127.0.0.1:{port}/shop?password=hunter22",
        "mysql://me:a@hunter22@127.0.0.1:{port}/shop",
        "mysql://me:hunter22@127.0.0.1:{port}/shop?sslmode=require",
        "nosuch://me:hunter22@127.0.0.1:{port}/shop",
        "postgresql://me:hunter22/shop",
    ],
)
def test_no_message_has_the_password(url):
    with pytest.raises(RunFailure) as failure:
        values(url.format(port=free_port()), "a")
    assert "hunter22" not in str(failure.value)


def test_a_mistyped_file_is_not_created(tmp_path):
    with pytest.raises(RunFailure, match="no such file"):
        values(f"sqlite:///{tmp_path}/shop.db", "a")
    assert list(tmp_path.iterdir()) == []
