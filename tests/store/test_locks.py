import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from app.store import Database, StoreUnavailable
from app.store.engine import locks


@pytest.fixture
def database(postgres, monkeypatch):
    with closing(Database(postgres.new_database())) as opened:
        with opened.writing("set-up") as connection:
            connection.exec_driver_sql("CREATE TABLE notes (note text)")
        monkeypatch.setattr(locks, "STALL_SECONDS", 3)
        yield opened


def write(database, system, note):
    with database.writing(system) as connection:
        connection.exec_driver_sql("INSERT INTO notes VALUES (%s)", (note,))
        return connection.exec_driver_sql("SHOW lock_timeout").scalar()


def notes(database):
    with database.reading() as connection:
        return list(connection.exec_driver_sql("SELECT note FROM notes ORDER BY note").scalars())


def copying(connection):
    return connection.connection.driver_connection.cursor().copy("COPY notes FROM STDIN")


@pytest.mark.parametrize("system", ["default", "crm"])  # Their lock keys differ in sign.
def test_a_writer_that_stalls_within_a_statement_loses_its_lock_and_no_other_does(database, system):
    with ThreadPoolExecutor(1) as pool, database.writing("other") as bystander, copying(bystander) as aside:
        aside.write_row(["aside"])
        with pytest.raises(StoreUnavailable), database.writing(system) as holder:
            with pytest.raises(psycopg.OperationalError), copying(holder) as stalled:
                stalled.write_row(["stalled"])
                timeout_after = pool.submit(write, database, system, "next").result(timeout=30)
            holder.exec_driver_sql("SELECT 1")

    assert (notes(database), timeout_after) == (["aside", "next"], "0")


def test_a_writer_that_is_slow_but_alive_keeps_its_lock(database):
    with ThreadPoolExecutor(1) as pool:
        with database.writing("default") as holder:
            waiting = pool.submit(write, database, "default", "second")
            holder.exec_driver_sql("SELECT pg_sleep(4.5)")
            time.sleep(2)
            holder.exec_driver_sql("INSERT INTO notes VALUES ('first')")
            assert not waiting.done()
        waiting.result(timeout=30)

    assert notes(database) == ["first", "second"]
