import asyncio
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Engine, event, text

from app.main import open_bridge
from app.runs import lifecycle
from app.settings import Settings
from app.store import Database, StoreUnavailable, entities, receipts
from app.store.engine.migrate import migrate
from app.store.runs import claims, runs
from app.store.runs.claims import Superseded, SystemBusy
from app.store.runs.runs import RunRequest
from app.store.tables import metadata
from tests.lab.bridge import COMMAND, environment

GROWING = "buffer|guid_map|runs|run_entities|problems|problem_groups|receipts|kept|links|history|wakeups"


@pytest.fixture
def database(either_database):
    with closing(Database(either_database)) as opened:
        migrate(opened)
        yield opened


def write(database, work, *arguments):
    with database.writing("default") as connection:
        return work(connection, *arguments)


def test_the_migrations_build_the_tables_that_the_code_describes(database):
    migrate(database)
    with database.reading() as connection:
        ours = {"include_name": lambda name, kind, _: kind != "table" or not name.startswith("procrastinate")}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), metadata) == []


def test_replicas_can_migrate_at_the_same_time(postgres, tmp_path):
    variables = environment(BRIDGE_DATABASE_URL=postgres.new_database())
    replicas = [subprocess.Popen([*COMMAND, "migrate"], env=variables, cwd=tmp_path) for _ in range(4)]
    assert [replica.wait() for replica in replicas] == [0] * 4


def test_a_run_cannot_be_recorded_without_its_job(postgres):
    with closing(Database(postgres.new_database())) as database:
        migrate(database)
        write(database, runs.enqueue, "default", RunRequest())
        write(
            database, lambda connection: connection.execute(text("ALTER TABLE procrastinate_jobs ADD CHECK (id = 1)"))
        )

        with pytest.raises(Exception, match="check constraint"):
            write(database, runs.enqueue, "default", RunRequest(force=True))

        assert len(write(database, runs.open_rows)) == 1


def test_a_replaced_worker_can_write_nothing(database):
    write(database, runs.enqueue, "default", RunRequest())
    first = write(database, lifecycle.claim_next, "default")
    with pytest.raises(SystemBusy):
        write(database, lifecycle.claim_next, "default")
    write(database, lambda connection: connection.execute(text("UPDATE runs SET heartbeat_at = heartbeat_at - 60")))

    second = write(database, lifecycle.claim_next, "default")

    assert (second.run_id, second.attempt) == (first.run_id, 2)
    for step, arguments in [(claims.check, ()), (claims.heartbeat, ()), (lifecycle.finish, (None, None))]:
        with pytest.raises(Superseded):
            write(database, step, first, *arguments)


@pytest.mark.parametrize("fault", ["raise", "SELECT * FROM absent", "UPDATE entities SET system = NULL"])
def test_writes_that_share_a_commit_fail_alone(database, fault):
    def create(connection, number):
        entities.create(connection, "default", f"E{number}", [])
        time.sleep(0.01)
        if number % 2 and fault == "raise":
            raise ValueError
        if number % 2:
            connection.exec_driver_sql(fault)

    async def main():
        return await asyncio.gather(*(database.write("default", create, n) for n in range(6)), return_exceptions=True)

    assert [isinstance(result, Exception) for result in asyncio.run(main())] == [False, True] * 3
    assert [entity.name for entity in write(database, entities.of_system, "default")] == ["E0", "E2", "E4"]


def test_concurrent_posts_for_the_same_keys_lose_no_field(launch, either_database):
    replicas = [launch("serve", "--no-worker").api for _ in range(2 if either_database.startswith("postgresql") else 1)]

    def post(n):
        replicas[n % len(replicas)].post(
            "Customer", [{"GUIDCustomer": key, f"F{n}": n} for key in range(40)][:: 1 if n % 3 else -1]
        )

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(post, range(48)))

    assert [len(item["record"]) for item in replicas[0].buffer("Customer")] == [49] * 40
    assert replicas[0].overview("Customer")["pending"] == 40


def test_a_full_disk_gives_503_and_never_a_false_202(serve):
    def cap(connection, _record):
        connection.execute("PRAGMA max_page_count=200")

    event.listen(Engine, "connect", cap)
    try:
        bridge = serve()
        answers = [
            bridge.http.post(f"{bridge.entity('Book')}/records", json={"GUIDBook": n, "Title": "x" * 100_000})
            for n in range(12)
        ]
    finally:
        event.remove(Engine, "connect", cap)

    assert {answer.status_code for answer in answers} == {202, 503}
    assert answers[-1].headers["Retry-After"]
    assert [item["key"] for item in serve().buffer("Book")] == [
        str(n) for n in range(12) if answers[n].status_code == 202
    ]


@pytest.mark.parametrize("size", [1, 500])
@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("RAISE 'no space left' USING ERRCODE = 'disk_full'", "no space left"),
        ("PERFORM pg_terminate_backend(pg_backend_pid())", "administrator command"),
    ],
)
def test_trouble_in_postgresql_during_a_post_of_any_size_gives_503(serve, postgres, caplog, size, trouble, cause):
    url = postgres.new_database()
    bridge, books = serve(worker=False, DatabaseURL=url), [{"GUIDBook": n} for n in range(size)]
    with psycopg.connect(url, autocommit=True) as direct:
        direct.execute(
            f"CREATE FUNCTION fail() RETURNS trigger AS $$BEGIN {trouble}; RETURN NEW; END$$ LANGUAGE plpgsql"
        )
        direct.execute("CREATE TRIGGER fail BEFORE INSERT ON buffer FOR EACH ROW EXECUTE FUNCTION fail()")
        assert bridge.http.post(f"{bridge.entity('Book')}/records", json=books).status_code == 503
        assert cause in caplog.text
        direct.execute("DROP TRIGGER fail ON buffer")

    bridge.post("Book", books)
    assert bridge.overview("Book")["pending"] == size


@pytest.mark.parametrize("size", [1, 500])
def test_text_is_buffered_to_the_letter_in_a_post_of_any_size(serve, either_database, size):
    awkward = "\\N\t\\.\r\n\\ '\" %s ? 🌱"
    bridge = serve(worker=False)
    books = [{"GUIDBook": f"{awkward}{n}", "Title": f"{awkward}\0"} for n in range(size)]

    bridge.post("Book", books)

    assert [(item["key"], item["record"]) for item in bridge.buffer("Book")] == [
        (book["GUIDBook"], book) for book in books
    ]


def test_a_database_that_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreUnavailable, match="Cannot open"):
        Database(f"sqlite:///{tmp_path}/file/bridge.db")


def test_old_runs_problems_and_receipts_are_pruned_and_the_map_is_not(serve, configure, meadow, either_database):
    bridge = serve()
    bridge.http.post(
        f"{bridge.entity('Book')}/records", json={"GUIDBook": 1, "Odd": 1}, headers={"Idempotency-Key": "k"}
    )
    bridge.run()
    last = bridge.run()
    serve.stop()

    async def prune():
        async with open_bridge(Settings.model_validate(configure(RetentionDays=1e-9))) as opened:
            aged = text(f"UPDATE receipts SET expires_at = expires_at - {24 * 60 * 60}")
            await opened.database.write("", lambda connection: connection.execute(aged))
            await opened.worker.prune()
            with opened.database.reading() as connection:
                return [
                    connection.scalar(text(f"SELECT count(*) FROM {table}"))
                    for table in ("problems", "receipts", "guid_map")
                ]

    assert asyncio.run(prune()) == [0, 0, 1]
    assert [run["id"] for run in serve().items("/v1/runs")] == [last["id"]]


def test_no_query_scans_or_sorts_a_table_that_grows(serve, meadow, either_database):
    seen = {}

    def note(_connection, _cursor, statement, parameters, _context, many):
        if re.match("SELECT|UPDATE|DELETE", statement) and re.search(rf"(FROM|UPDATE) ({GROWING})\b", statement):
            seen[statement] = parameters[0] if many else parameters

    bridge = serve(MaxDeleteFraction=1, AutoRun={"IntervalSeconds": 1000})
    event.listen(Engine, "before_cursor_execute", note)
    try:
        bridge.post("Customer", [{"GUIDCustomer": n, "Odd": 1} for n in range(1100)])
        run = bridge.deliver("Order", [{"GUIDOrder": n, "GUIDCustomer": -n} for n in range(3)])
        bridge.run(kind="reconcile")
        bridge.post("Customer", {"GUIDCustomer": -1})
        bridge.run(retry_waiting=False)
        bridge.repair()
        cursor = bridge.get("/v1/systems/default/changes")["next_cursor"]
        bridge.get("/v1/systems/default/changes", cursor=cursor)
        bridge.history("Order", 1)
        bridge.items(f"/v1/runs/{run['id']}/records", outcome="created")
        bridge.prune()
        for path in ("/v1/runs", "/v1/systems", f"/v1/runs/{run['id']}/problems", f"{bridge.entity('Order')}/records"):
            bridge.items(path, limit=1)
        bridge.items("/v1/runs", system="default", limit=1)
        bridge.items("/v1/systems/default/search", q="1")
        bridge.guid_map("Customer")
        bridge.http.get("/metrics")
        bridge.http.delete(f"{bridge.entity('Order')}/records?state=waiting")
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    serve.stop()

    with closing(Database(either_database)) as database, database.reading() as connection:
        explain = "EXPLAIN " if database.is_shared else "EXPLAIN QUERY PLAN "
        plans = {
            sql: " ".join(row[-1] for row in connection.exec_driver_sql(explain + sql, values))
            for sql, values in seen.items()
        }
    assert len(plans) > 25
    for sql, plan in plans.items():
        newest_runs = re.search(
            r"FROM runs (WHERE runs.delivers( = 1)? )?ORDER BY runs.id DESC\s+LIMIT", " ".join(sql.split())
        )
        narrowed = "Index Cond" in plan if database.is_shared else not re.search(rf"SCAN ({GROWING})\b", plan)
        assert narrowed or newest_runs, (sql, plan)
        assert not re.search("Seq Scan|Sort|TEMP B-TREE", plan), (sql, plan)


@pytest.mark.parametrize(
    "writing",
    [
        lambda database, work: write(database, work),
        lambda database, work: asyncio.run(database.write("default", work)),
        lambda database, work: asyncio.run(database.write_prepared("default", lambda _: None, work)),
    ],
    ids=["directly", "in a group", "prepared"],
)
def test_sqlites_log_does_not_grow_with_the_database(sqlite_database, writing):
    def save(connection, number):
        receipts.save(connection, "default", str(number), receipts.Receipt("", "x" * 2**20), 60)

    with closing(Database(sqlite_database)) as database, database.reading() as reader:
        runs.open_rows(reader)  # SQLite removes the log when its last connection closes.
        file = Path(database.url.database)
        for number in range(60):
            writing(database, partial(save, number=number))

        assert Path(f"{file}-wal").stat().st_size < 30 * 2**20 < file.stat().st_size
