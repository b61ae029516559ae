"""Database URLs, environment variables and logins as real deployments have them."""

import json
from urllib.parse import quote

import psycopg
import pytest

from tests.lab.bridge import command, counts
from tests.lab.processes import eventually, free_port
from tests.lab.proxy import Proxy

pytestmark = pytest.mark.slow


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize(
    ("password", "query"),
    [("", "?options=-c%20search_path%3Dx"), (":hush hush", ""), (":" + quote("hush +@/%", safe=""), "")],
)
def test_runs_execute_under_any_valid_database_url(launch, postgres, meadow, password, query):
    url = postgres.new_database()
    sql(url, "CREATE SCHEMA x")
    service = launch(DatabaseURL=url.replace("bridge@", f"bridge{password}@") + query)

    run = service.api.post("Book", {"GUIDBook": 1}, run=True)["run"]

    assert service.api.get(f"/v1/runs/{run['id']}", wait=30)["state"] == "succeeded"
    assert (service.api.get("/readyz"), len(meadow.rows("Book"))) == ({"status": "ready"}, 1)
    assert sql(url, "SELECT schemaname FROM pg_tables WHERE tablename = 'buffer'") == [("x" if query else "public",)]
    assert "hush" not in service.log.read_text()


def test_a_process_is_not_ready_while_its_worker_cannot_start(launch, postgres):
    url = postgres.new_database()
    api_only = launch("serve", "--no-worker", DatabaseURL=url).api
    sql(url, "ALTER TABLE procrastinate_workers ADD CONSTRAINT closed CHECK (id < 0)")

    worker = launch("worker", DatabaseURL=url).api

    assert [process.http.get("/readyz").status_code for process in (worker, api_only)] == [503, 200]
    sql(url, "ALTER TABLE procrastinate_workers DROP CONSTRAINT closed")
    eventually(lambda: worker.http.get("/readyz").status_code == 200)


@pytest.fixture
def push(configure, meadow, tmp_path):
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure()))
    (tmp_path / "books.json").write_text('[{"GUIDBook": 1}]')
    return lambda *flags, **variables: command("push", "books.json", "-e", "Book", *flags, cwd=tmp_path, **variables)


@pytest.mark.parametrize(
    "variables",
    [
        {
            "BRIDGE_PORT": "tcp://127.0.0.1:8000",
            "BRIDGE_SERVICE_HOST": "127.0.0.1",
            "BRIDGE_PORT_8000_TCP_PORT": "8000",
        },
        {"ALL_PROXY": "socks5://127.0.0.1:{}", "no_proxy": "127.0.0.1"},
    ],
)
def test_variables_that_a_platform_sets_do_no_harm(push, meadow, variables):
    result = push(**{name: value.format(free_port()) for name, value in variables.items()})
    assert (result.returncode, len(meadow.rows("Book"))) == (0, 1), result.stderr


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(
    ("name", "value"), [("no_proxy", "[::1]"), ("SSL_CERT_FILE", "absent.pem"), ("ALL_PROXY", "ftp://u:hush@127.0.0.1")]
)
def test_a_variable_that_cannot_be_used_is_named_in_one_line(push, name, value, remote):
    result = push(*["--server", f"http://127.0.0.1:{free_port()}"] * remote, **{name: value})

    [line] = result.stderr.splitlines()
    assert (result.returncode, name in line, "hush" in line) == (2, True, False)


@pytest.mark.parametrize("login", [{}, {"Token": "crm-token"}])
def test_a_systems_own_server_gets_its_own_login_and_never_the_main_one(serve, meadow, proxy, login):
    with Proxy(meadow.url).running() as other:
        systems = {"crm": {"Meadow": {"ServerURL": other.url, **login}}, "slow": {"Meadow": {"Concurrency": 1}}}
        bridge = serve(Meadow={"Token": "main-token", "Headers": {"X-Key": "main-key"}}, Systems=systems)

        for system in ("default", "crm", "slow"):
            assert counts(bridge.of(system).deliver("Book", {"GUIDBook": 1})) == {"created": 1}

    def logins(server):
        return {(call.headers.get("authorization"), call.headers.get("x-key")) for call in server.calls}

    assert logins(other) == {("Bearer crm-token" if login else None, None)}
    assert (logins(proxy), len(proxy.writes)) == ({("Bearer main-token", "main-key")}, 2)
    assert "token" not in bridge.http.get("/v1/systems").text
