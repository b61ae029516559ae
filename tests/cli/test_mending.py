import asyncio
import json
import subprocess

import pytest

from app.cli.flags import Common
from app.cli.targets import connected
from app.store.runs.runs import RunRequest
from tests.lab.bridge import COMMAND, environment
from tests.lab.causes import groups, leave_three_causes

pytestmark = pytest.mark.slow


@pytest.fixture
def terminal(tmp_path):
    """Runs a command line, checks its exit code, and gives its output, decoded for --json. `errors` is the rest."""

    def run(line, *more, answer="", exits=0):
        options = {"cwd": tmp_path, "env": environment(**run.variables), "capture_output": True, "text": True}
        done = subprocess.run([*COMMAND, *line.split(), *more], input=answer, **options)
        assert done.returncode == exits, done.stdout + done.stderr
        run.errors = done.stderr
        return json.loads(done.stdout) if "--json" in line else done.stdout

    run.variables = {}
    return run


def test_an_operator_goes_from_a_notification_to_the_cause_and_sees_the_rest_land(serve, lab, receiver, terminal):
    bridge = serve(Notify=receiver.config(), APIKeys=[{"key": "secret", "role": "admin"}])
    bridge.http.headers["Authorization"] = "Bearer secret"
    terminal.variables = {"BRIDGE_SERVER": bridge.address, "BRIDGE_API_KEY": "secret"}
    leave_three_causes(bridge, lab)

    assert "error: Coupon refused (3)" in terminal(f"runs {receiver.awaited('partial')['id'][-8:]}")
    assert "default  Coupon  failed  invalid_value   Percent" in terminal("problems")
    assert len(terminal("problems Coupon --code invalid_value --format csv").splitlines()) == 5
    terminal("discard Coupon --code invalid_value", answer="n\n", exits=1)
    assert "Discard 4 failed records of Coupon in default?" in terminal.errors
    assert terminal("discard Coupon --code invalid_value", answer="y\n") == "Discarded 4 records.\n"
    assert terminal("discard Coupon --code unknown_column --yes --json") == {"discarded": 5, "in_flight": 0}
    lab.sql("DELETE FROM Coupon")
    assert terminal("retry Coupon --code refused --json")["counts"]["created"] == 3

    assert receiver.awaited("recovered")["recovered_from"] == ["partial"]
    assert (sorted(row["Code"] for row in lab.rows("Coupon")), groups(bridge, "Coupon")) == (["C0", "C1", "C2"], [])
    assert "Meadow and its database answer" in terminal("status")


def test_the_commands_work_on_the_database_when_no_service_runs(serve, configure, lab, terminal, tmp_path):
    assert terminal("status", exits=1) == "" and "There is no database" in terminal.errors
    config = {"MaxDeleteFraction": 0.1, "APIKeys": []}
    bridge = serve(**config)
    bridge.deliver("Customer", [{"GUIDCustomer": key, "Name": "Old"} for key in ("a", "\x1b[2J[red]é")])
    wrong = bridge.deliver("Customer", {"GUIDCustomer": "a", "Name": "Wrong"})
    bridge.post("Customer", {"GUIDCustomer": "\x1b[2J[red]é", "Deleted": True})
    serve.stop()
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**config)))

    assert 'Name: "Old" -> "Wrong"' in terminal("history Customer a")
    assert "\\x1b[2J[red]é  pending  delete" in terminal("problems Customer --records")
    terminal(f"revert {wrong['id'][-8:]} Customers --yes", exits=1)
    terminal(f"revert {wrong['id'][-8:]} Customer", answer="y\n")
    assert "Dry run" in terminal.errors and lab.rows("Customer")[0]["Name"] == "Old"
    terminal("retry Customer --allow-deletes", answer="y\n")
    assert "Delete 1 of 2 Customer rows from Meadow?" in terminal.errors
    lab.sql("DELETE FROM Customer WHERE NOT Deleted")
    assert terminal("reconcile --json", exits=1)["problems"][0]["code"] == "row_gone"
    terminal("reconcile --repair --yes")
    assert [row["Name"] for row in lab.rows("Customer") if not row["Deleted"]] == ["Old"]
    assert [run["kind"] for run in terminal("runs --limit 3 --json")["items"]] == [
        "reconcile",
        "reconcile",
        "integrate",
    ]


def test_a_name_that_matches_nothing_is_not_taken_for_all_being_well(serve, meadow, terminal):
    bridge = serve()
    bridge.post("Customer", {"GUIDCustomer": 1})

    for line, said in {
        "problems Custmer": "No records of Custmer",
        "status --system crm": "There is no system crm",
        "reconcile Custmer": "Its entities: Customer",
        "retry --code refusd": "No buffered record has that cause",
        "discard Customer --code refusd --yes": "No buffered record passes",
        "discard Customer --yes": "Say what to discard",
    }.items():
        assert terminal(line, "--server", bridge.address, exits=1) == "" and said in terminal.errors


def test_check_names_each_misspelling_beside_a_running_service(serve, configure, meadow, proxy, terminal, tmp_path):
    def mapping(entity, *fields):
        return {
            "Entity": entity,
            "GUIDTemplate": "{~D:Record.id~}",
            "Mappings": dict.fromkeys(fields, "{~D:Record.x~}"),
        }

    good = {"MatchFields": ["Status"], "References": {"Payer": {"Entity": "Customer", "Column": "IDBillingCustomer"}}}
    config = {
        "Systems": {"crm": {"Entities": {"Order": good}}},
        "Mappings": {"o": mapping("Order", "Total", "GUIDCustomer")},
    }
    serve(**config)
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**config)))
    assert terminal("check") == "Checked 2 schemas and 1 mapping: 0 problems.\n"

    bad = {"MatchFields": ["Staus"], "References": {"Payer": {"Entity": "Customer", "MatchField": "Emial"}}}
    config["Systems"]["crm"] = {"Entities": {"Order": bad, "Custmer": {}}, "Events": [mapping("Prodcut", "Name")]}
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**config)))
    (tmp_path / "lines.json").write_text(json.dumps(mapping("OrderLine", "Quantty", "GUIDOrdr", "GUIDProduct")))
    lines = terminal("check --mapping lines.json", exits=1).splitlines()

    expected = [
        ("Systems.crm.Entities.Order:", "Did you mean Status?"),
        ("Systems.crm.Entities.Order.References.Payer:", "Did you mean Email?"),
        ("Systems.crm.Entities.Custmer:", "has no entity Custmer"),
        ("Systems.crm.Events.0:", "has no entity Prodcut"),
        ("lines.json:", "Did you mean Quantity?"),
        ("lines.json:", "Did you mean GUIDOrder?"),
        ("Checked", "6 problems"),
    ]
    assert all(line.startswith(place) and said in line for line, (place, said) in zip(lines, expected, strict=True))
    assert {call.method for call in proxy.calls} == {"GET"}


def test_check_says_once_that_meadow_is_down(configure, terminal, tmp_path):
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(Systems={"crm": {"Entities": {"Order": {}}}})))

    assert [finding["code"] for finding in terminal("check --json", exits=1)["findings"]] == ["meadow_failure"]


def test_the_system_may_be_left_out_only_where_it_is_plain(serve, meadow, terminal):
    bridge = serve(Systems={"crm": {}, "shop": {}})
    terminal.variables = {"BRIDGE_SERVER": bridge.address}
    bridge.of("crm").post("Customer", {"GUIDCustomer": 1})
    bridge.of("shop").post("Order", {"GUIDOrder": 1})

    assert terminal("retry", exits=1) == "" and "--system: crm, shop" in terminal.errors
    assert terminal("retry Order --json")["system"] == "shop"


def test_check_refuses_what_serve_would(terminal, configure, tmp_path):
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(Host="0.0.0.0")))

    assert terminal("check", exits=2) == "" and "loopback only" in terminal.errors


def test_the_version_is_that_of_the_service(serve, terminal):
    assert terminal("--version") == f"meadow-bridge {serve().get('/openapi.json')['info']['version']}\n"


def test_a_reconcile_on_the_database_starts_no_automatic_run(serve, configure, meadow, tmp_path, monkeypatch):
    monkeypatch.setattr("app.jobs.passing._LONG_SECONDS", 0)
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": "a", "Name": "Live"})
    bridge.post("Customer", {"GUIDCustomer": "a", "Name": "From a backup"})
    serve.stop()
    (config := tmp_path / "config.json").write_text(json.dumps(configure(AutoRun={"IntervalSeconds": 0})))

    async def reconcile():
        async with connected(Common(config=config)) as client:
            await client.run("default", RunRequest(kind="reconcile"))

    asyncio.run(reconcile())
    assert meadow.rows("Customer")[0]["Name"] == "Live"
