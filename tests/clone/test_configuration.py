import json
import sys

import pytest

from app.errors import BadSetting, RunFailure
from app.settings import Settings, load_settings
from tests.clone.copies import add_books, clone
from tests.lab.bridge import Bridge, command
from tests.lab.processes import free_port

ADMIN, INGEST = "admin-key-0123456789abcdef", "ingest-key-0123456789abcdef"
KEYS = [{"key": ADMIN, "role": "admin"}, {"key": INGEST, "role": "ingest"}]
SQLITE = {"URL": "sqlite:///clone.db"}


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({}, "Destination.URL"),
        ({"Destination": False, "SchemaPath": False, "Sync": False}, "Destination.URL"),
        ({"Destination": {"Provider": "MSSQL", "MySQL": {}}}, "Destination.MSSQL"),
        ({"Destination": {"URL": "hunter2"}}, "expected a URL"),
        ({"Destination": {"URL": "nosuch://u:hunter2@localhost/db"}}, "no dialect nosuch"),
        ({"Destination": {"URL": "mysql://u:x@hunter2@localhost/db"}}, "%40"),
        ({"Destination": {"URL": "mysql://u:hunter2@localhost"}}, "name a database"),
        ({"Destination": {"URL": "sqlite://"}}, "name a file"),
        ({"Destination": {"URL": "sqlite+aiosqlite:///clone.db"}}, "asyncio"),
        ({"Destination": {"URL": "sqlite:///./meadow-bridge.db"}}, "own database"),
        (
            {"Destination": {"URL": "postgres://localhost/db"}, "DatabaseURL": "postgresql://127.0.0.1:5432/db"},
            "own database",
        ),
        ({"Destination": SQLITE, "SchemaPath": "absent.json"}, "SchemaPath"),
    ],
)
def test_a_bad_configuration_is_refused_by_name_and_without_its_password(config, said):
    with pytest.raises(RunFailure, match=said) as refusal:
        Settings.model_validate(config).clone.check_clone()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[]",
        '{"Tables": {}}',
        '{"Tables": {"A": {"TableName": "A", "Columns": []}}}',
        '{"Tables": {"A": {"TableName": "A", "Columns": [{"Column": "IDA", "DataType": "Blob"}]}}}',
        '{"Tables": {"A": {"TableName": "A/B", "Columns": [{"Column": "IDA", "DataType": "ID"}]}}}',
    ],
)
def test_an_unusable_schema_file_is_refused(tmp_path, text):
    (tmp_path / "schema.json").write_text(text)
    with pytest.raises(RunFailure, match="SchemaPath"):
        Settings.model_validate({"Destination": SQLITE, "SchemaPath": tmp_path / "schema.json"}).clone.check_clone()


@pytest.mark.parametrize(
    ("destination", "driver", "remedy"),
    [
        ({"URL": "postgresql://localhost/db"}, "psycopg", 'pip install ".[postgres]"'),
        ({"MySQL": {}}, "pymysql", 'pip install ".[mysql]"'),
        ({"Provider": "MSSQL", "MSSQL": {}}, "pymssql", "pip install pymssql"),
    ],
)
def test_a_missing_driver_is_named_with_how_to_install_it(monkeypatch, destination, driver, remedy):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(RunFailure, match=driver) as refusal:
        Settings.model_validate({"Destination": destination}).clone.check_clone()
    assert remedy in str(refusal.value)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"Sync": {"PageSize": 0}}, "Sync.PageSize"),
        ({"Sync": {"OverlapSeconds": 59}}, "Sync.OverlapSeconds"),
        ({"Sync": {"DefaultSyncMode": "Ongoin"}}, "Sync.DefaultSyncMode"),
        ({"Sync": {"DefaultSyncMode": "ComparisonOnly"}}, "dry run"),
        ({"Sync": {"SyncEntityOptions": {"Book": {"PageSiz": 1}}}}, "Book.PageSiz"),
        ({"Destination": {"Provider": "Oracle"}}, "Destination.Provider"),
        ({"Destination": {"MySQL": {"databse": "x"}}}, "MySQL.databse"),
    ],
)
def test_a_wrong_setting_names_itself(tmp_path, config, said):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(BadSetting, match=said):
        load_settings(tmp_path / "config.json")


def test_only_an_admin_may_clone_and_a_missing_schema_file_stops_only_the_clone(serve, tmp_path):
    bridge = serve(APIKeys=KEYS, Destination=SQLITE, SchemaPath=str(tmp_path / "absent.json"))
    ingest, admin = (
        bridge.http.post("/v1/systems/default/runs", json={"kind": "clone"}, headers={"Authorization": f"Bearer {key}"})
        for key in (INGEST, ADMIN)
    )
    assert (ingest.status_code, admin.status_code) == (403, 422)
    assert "SchemaPath" in admin.json()["detail"]
    assert Bridge(bridge.address, headers={"Authorization": f"Bearer {ADMIN}"}).items("/v1/runs") == []


def test_the_bridges_database_is_refused_under_another_name_too(serve, postgres):
    own = postgres.new_database()
    alias = f"postgresql://bridge@/{own.rpartition('/')[2]}?host=127.0.0.1&port={postgres.port}"
    assert "own database" in clone(serve(DatabaseURL=own, Destination={"URL": alias}))["error"]


@pytest.mark.parametrize(
    "address", ["postgresql://u:hunter2@127.0.0.1:{}/db", "mysql://u:hunter2@127.0.0.1:{}/db?no=1"]
)
def test_a_destination_that_cannot_be_opened_fails_the_run_without_its_password(serve, caplog, address):
    run = clone(serve(Destination={"URL": address.format(free_port())}))
    assert (run["state"], "destination" in run["error"].lower()) == ("failed", True)
    assert "hunter2" not in str(run) + caplog.text


def test_the_originals_file_and_flags_are_read_unchanged(lab, mariadb, tmp_path):
    add_books(lab, 3)
    columns = [{"Column": "IDBook", "DataType": "ID"}, {"Column": "Title", "DataType": "String", "Size": "200"}]
    (tmp_path / "schema").mkdir()
    (tmp_path / "schema/Model-Extended.json").write_text(
        json.dumps({"Tables": {"Book": {"TableName": "Book", "Columns": columns}}})
    )
    block = {"server": "127.0.0.1", "port": lab.db_port, "user": "root", "password": "", "database": "absent"}
    original = {
        "Source": {"ServerURL": lab.url, "UserID": False, "Password": False},
        "Destination": {
            "Provider": "MySQL",
            "MySQL": {**block, "connectionLimit": 20},
            "MSSQL": {**block, "password": False, "ConnectionPoolLimit": 20},
        },
        "SchemaPath": "./schema/Model-Extended.json",
        "Sync": {"DefaultSyncMode": "Initial", "PageSize": 100, "SyncEntityList": [], "SyncEntityOptions": {}},
        "SessionManager": {"Sessions": {}},
        "SyncEntityOptions": {"Book": {"BisectMinRangeSize": 10, "DateTimePrecisionMS": 1}},
        "UseAdvancedIDPagination": True,
        "SyncDeletedRecordsQueryString": False,
        "MaxRecordsPerEntity": 0,
    }
    (tmp_path / ".meadow.config.json").write_text(json.dumps(original))
    failed = command("clone", cwd=tmp_path)
    assert (failed.returncode, "Unknown database" in failed.stdout) == (1, True)

    done = command("clone", "--sync_mode", "Ongoing", "-dn", mariadb.engine.url.database, cwd=tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "3/3" in done.stderr
    assert mariadb.ids("Book") == [1, 2, 3]


def test_the_command_needs_no_configuration_file(lab, sqlite, tmp_path):
    add_books(lab, 3)
    done = command("clone", "-e", "Book", "--api-server", lab.url, cwd=tmp_path, BRIDGE_DESTINATION_URL=sqlite.url)
    assert done.returncode == 0, done.stdout + done.stderr
    sqlite.assert_equal("Book")


def test_true_up_goes_through_a_server_and_settings_do_not(serve, lab, sqlite, tmp_path):
    add_books(lab, 3)
    bridge = serve(APIKeys=KEYS, **sqlite.config("Book"))
    clone(Bridge(bridge.address, headers={"Authorization": f"Bearer {ADMIN}"}))
    lab.sql("DELETE FROM Book WHERE IDBook = 2")
    through = ("clone", "--server", bridge.address, "--api-key", ADMIN)

    assert command(*through, "--sync-mode", "TrueUp", cwd=tmp_path).returncode == 0
    sqlite.assert_equal("Book")
    refused = command(*through, "--destination", sqlite.url, cwd=tmp_path)
    assert (refused.returncode, "server's configuration" in refused.stderr) == (1, True)
