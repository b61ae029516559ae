import json
import signal

import pytest

from tests.lab.bridge import command
from tests.lab.causes import TOKEN
from tests.lab.processes import eventually
from tests.lab.proxy import Hold

MAPPING = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Active": "{~D:Record.on~}"}}


def reload(service, text=None, **changes):
    """Return the log's line about the reload."""

    def lines():
        return [json.loads(line) for line in service.log.read_text().splitlines() if '"event": "reload' in line]

    file, earlier = service.folder / f"{service.port}.json", len(lines())
    original = file.read_text()
    file.write_text(text or json.dumps(json.loads(original) | changes))
    service.process.send_signal(signal.SIGHUP)
    [line] = eventually(lambda: lines()[earlier:])
    if line["event"] != "reloaded":
        file.write_text(original)
    return line


def test_systems_mappings_keys_and_receivers_are_reloaded_while_a_run_goes_on(launch, meadow, proxy, receiver):
    service, hold = launch(APIKeys=[{"key": "old", "role": "admin"}]), Hold()
    bridge = service.api
    bridge.http.headers["Authorization"] = "Bearer old"
    proxy.once(lambda call: call.is_write, hold)
    under_way = bridge.post("Order", {"GUIDOrder": 1}, run=True)["run"]
    assert hold.reached.wait(30)

    systems = {"crm": {"AutoRun": {"PendingRecords": 1}, "Notify": receiver.config()}}
    reload(service, APIKeys=[{"key": "new", "role": "admin"}], Systems=systems, Mappings={"people": MAPPING})
    hold.released.set()

    assert bridge.http.get("/v1/systems").status_code == 401
    bridge.http.headers["Authorization"] = "Bearer new"
    assert bridge.wait(under_way)["state"] == "succeeded"
    bridge.of("crm").post("Customer", [{"id": 1, "on": "yes"}, {"id": 2, "on": "perhaps"}], mapping="people")
    assert receiver.awaited("partial")["system"] == "crm"
    assert [row["GUIDCustomer"] for row in meadow.rows("Customer")] == ["CRM-E-Customer-1"]


def test_a_bad_file_leaves_the_old_settings_in_force(launch):
    service = launch(Systems={"crm": {}})

    refusals = [
        reload(service, f'{{"Meadow": {{"Password": {TOKEN}}}}}'),
        reload(service, Systems={"shop": {"OnOverflow": "sometimes"}}),
        reload(service, Systems={"shop": {}}, DatabaseURL="sqlite:///other.db"),
    ]

    causes = ["at line 1, column 25", "Systems.shop.OnOverflow", "DatabaseURL: a change needs a restart"]
    assert all(cause in line["cause"] for cause, line in zip(causes, refusals, strict=True))
    assert [view["system"] for view in service.api.items("/v1/systems")] == ["default", "crm"]
    assert TOKEN[:8] not in service.log.read_text()


def test_a_separate_worker_reloads_too(launch, meadow, postgres):
    url = postgres.new_database()
    api, worker = (
        launch("serve", "--no-worker", DatabaseURL=url, Systems={"crm": {}}),
        launch("worker", DatabaseURL=url),
    )
    assert "not in this worker's configuration" in api.api.of("crm").deliver("Customer", {"GUIDCustomer": 1})["error"]

    reload(worker, Systems={"crm": {}})

    assert api.api.of("crm").run()["state"] == "succeeded"


def test_keys_in_the_file_and_in_a_variable_are_refused_at_a_reload(launch):
    variables = {"BRIDGE_API_KEYS": '[{"key": "k", "role": "read"}]', "BRIDGE_RETENTION_DAYS": "9"}
    service = launch(variables=variables, RetentionDays=7)

    cause = reload(service, APIKeys=[])["cause"]

    assert f"APIKeys is set both in {service.folder}" in cause and "BRIDGE_API_KEYS" in cause
    assert '"setting": "RetentionDays", "variable": "BRIDGE_RETENTION_DAYS"' in service.log.read_text()


@pytest.mark.parametrize("route", ["entities/Customer/records?state=pending", "events"])
def test_a_system_cannot_be_removed_while_it_has_something_undelivered(launch, route):
    service = launch(Systems={"crm": {"Events": [MAPPING]}})
    path = f"/v1/systems/crm/{route}"
    service.api.http.post(path.partition("?")[0], json={"GUIDCustomer": 1})

    assert "Systems lacks crm (1)" in reload(service, Systems={})["cause"]

    assert service.api.http.delete(path).json()["discarded"] == 1
    assert reload(service, Systems={})["event"] == "reloaded"


@pytest.mark.slow
def test_nor_can_a_restart_remove_it(serve, configure, tmp_path):
    serve(Systems={"crm": {}}).of("crm").post("Customer", {"GUIDCustomer": 1})
    serve.stop()
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure()))

    for arguments in (["serve", "--port", "0"], ["status"]):
        done = command(*arguments, cwd=tmp_path)
        assert (done.returncode, "Systems lacks crm (1)" in done.stderr) == (2, True)


def test_a_worker_that_was_not_reloaded_writes_nothing_until_it_is(launch, lab, postgres):
    url, cents = postgres.new_database(), {"Formats": {"Price": {"Divide": 100}}}
    api, worker = launch("serve", "--no-worker", DatabaseURL=url), launch("worker", DatabaseURL=url)
    reload(api, **cents)

    run = api.api.deliver("Product", {"GUIDProduct": 1, "Price": 1999})

    assert (run["state"], "other settings" in run["error"], lab.rows("Product")) == ("failed", True, [])
    reload(worker, **cents)
    assert (api.api.run()["state"], str(lab.rows("Product")[0]["Price"])) == ("succeeded", "19.99")


def test_a_run_under_way_leaves_a_record_that_is_posted_again_after_a_reload(launch, lab, proxy):
    service, hold = launch(), Hold()
    bridge = service.api
    proxy.once(lambda call: call.path == "Product/Schema", hold)
    under_way = bridge.post("Product", [{"GUIDProduct": key, "Price": 5} for key in "ab"], run=True)["run"]
    assert hold.reached.wait(30)

    reload(service, Formats={"Price": {"Divide": 100}})
    bridge.post("Product", {"GUIDProduct": "b", "Price": 1999})
    hold.released.set()

    assert (bridge.wait(under_way)["state"], [str(row["Price"]) for row in lab.rows("Product")]) == (
        "succeeded",
        ["5.00"],
    )
    bridge.run()
    assert [str(row["Price"]) for row in lab.rows("Product")] == ["5.00", "19.99"]


def test_any_difference_in_how_values_are_read_stops_a_push_but_a_failed_start_stops_nothing(
    launch, configure, lab, postgres, tmp_path
):
    def settings(**own):
        systems = {"default": {"DecimalSeparator": ",", "Entities": {"Product": own}}}
        return {"DatabaseURL": url, "Systems": systems}

    url = postgres.new_database()
    service = launch(**settings(DecimalSeparator="."))
    service.api.post("Product", {"GUIDProduct": 1, "Price": "1.250"})
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**settings())))
    (tmp_path / "products.csv").write_text("GUIDProduct\n2\n")

    assert "Cannot listen" in command("serve", "--port", service.port, cwd=tmp_path).stderr
    assert "other settings" in command("push", "products.csv", "-e", "Product", cwd=tmp_path).stderr

    assert (service.api.run()["state"], [str(row["Price"]) for row in lab.rows("Product")]) == ("succeeded", ["1.25"])
