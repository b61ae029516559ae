import json
import signal

from tests.lab.processes import eventually
from tests.lab.proxy import Hold
from tests.operating.causes import TOKEN

MAPPING = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Active": "{~D:Record.on~}"}}


def reload(service, text=None, **changes):
    """The log's line about it."""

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
    assert [one["system"] for one in service.api.items("/v1/systems")] == ["default", "crm"]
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
