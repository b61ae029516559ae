import json
import logging

import httpx
import pytest

from app import BadSetting
from app.notify.news import Alert, news
from app.settings import load_settings
from tests.lab.bridge import command
from tests.lab.causes import SECRET, TOKEN
from tests.lab.processes import eventually

EVERYTHING = ["failed", "partial", "held", "stalled", "recovered", "succeeded"]
BAD = {"GUIDCustomer": "private-key", "Active": "private-value"}


async def outage(_call):
    return httpx.Response(503)


def drained(bridge):
    """Waits until no notification is left to send."""
    eventually(lambda: "msg_" not in bridge.stored_text(), what="sending all notifications")


def test_a_cause_is_told_once_with_no_content_and_so_is_its_end(serve, meadow, receiver, either_database, caplog):
    caplog.set_level(logging.DEBUG)
    bridge = serve(Notify=receiver.config(), PublicURL="https://bridge.example.com")
    run = bridge.deliver("Customer", BAD)
    bridge.run(dry_run=True)
    bridge.deliver("Customer", BAD | {"GUIDCustomer": "another"})
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "absent"})
    bridge.post("Customer", [{"GUIDCustomer": key, "Active": True} for key in ("private-key", "another", "absent")])
    bridge.run()
    drained(bridge)

    assert receiver.types == ["partial", "partial", "recovered"]
    data = receiver.awaited("partial")
    assert {name: data[name] for name in run} == run
    assert data["causes"] == [{"entity": "Customer", "code": "invalid_value", "field": "Active", "count": 1}]
    assert data["url"] == f"https://bridge.example.com/#/runs/{run['id']}"
    assert "private" not in json.dumps(receiver.messages)
    assert TOKEN not in caplog.text + bridge.stored_text() and "notification_sent" in caplog.text


def test_an_outage_is_told_once_and_again_after_half_a_day(serve, meadow, proxy, receiver, clock):
    bridge, proxy.fault = serve(Notify=receiver.config(On=["failed", "recovered"]), RecordPushRetryThreshold=0), outage
    bridge.post("Customer", [{"GUIDCustomer": 1}, BAD])
    for seconds in (10, 10, 12 * 3600):
        clock.advance(seconds)
        assert bridge.run()["state"] == "failed"
        drained(bridge)
    proxy.fault = None
    bridge.run()
    bridge.deliver("Customer", BAD | {"Active": True})
    drained(bridge)

    assert receiver.types == ["failed", "failed", "recovered"]
    assert "HTTP 503" in receiver.awaited("failed")["detail"]
    assert receiver.awaited("recovered")["recovered_from"] == ["failed"]


def test_held_deletes_are_told_and_a_discard_ends_the_alert(serve, meadow, receiver):
    bridge = serve(Notify=receiver.config(), MaxDeleteFraction=0.1)
    bridge.deliver("Customer", {"GUIDCustomer": 1})
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Deleted": True})
    assert receiver.awaited("held")["causes"][0]["code"] == "deletes_held"

    bridge.http.delete(f"{bridge.entity('Customer')}/records", params={"code": "deletes_held"})

    assert "held" in receiver.awaited("recovered")["recovered_from"]
    assert receiver.types == ["held", "recovered"]


@pytest.mark.slow
def test_posting_a_failed_record_again_is_neither_a_recovery_nor_a_stall(serve, meadow, receiver, clock):
    config = {"Notify": receiver.config(), "AutoRun": {"IntervalSeconds": 10}}
    serve(**config).deliver("Customer", BAD)
    bridge = serve(worker=False, **config)
    clock.advance(2000)
    bridge.post("Customer", BAD)
    bridge.post("Order", {"GUIDOrder": 1}, run=True)
    clock.advance(901)
    receiver.awaited("stalled")
    drained(bridge)

    assert receiver.types == ["partial", "stalled"]
    assert receiver.awaited("stalled")["detail"].startswith("No worker")


def test_a_run_with_nothing_to_do_does_not_end_an_outage(serve, receiver):
    bridge = serve(Notify=receiver.config(), RecordPushRetryThreshold=0)
    bridge.deliver("Customer", BAD)
    bridge.http.delete(f"{bridge.entity('Customer')}/records", params={"state": "pending"})
    assert bridge.run()["state"] == "succeeded"
    drained(bridge)

    assert receiver.types == ["failed"]


@pytest.mark.slow
def test_a_recovery_does_not_overtake_its_alert(serve, meadow, receiver):
    bridge, receiver.status = serve(Notify=receiver.config()), 503
    bridge.deliver("Customer", BAD)
    bridge.deliver("Customer", BAD | {"Active": True})
    eventually(lambda: len(receiver.attempts) > 1)
    assert len(set(receiver.attempts)) == 1
    receiver.status = 200
    drained(bridge)

    assert receiver.types == ["partial", "recovered"]


def test_automatic_runs_that_change_nothing_are_no_news(serve, meadow, receiver):
    bridge = serve(Notify=receiver.config(On=EVERYTHING), Systems={"quiet": {"Notify": []}})
    for _ in range(3):
        bridge.post("Customer", {"GUIDCustomer": 1})
        bridge.run(retry_failed=False, retry_waiting=False)
    bridge.of("quiet").deliver("Customer", BAD)
    drained(bridge)

    assert receiver.types == ["succeeded"]


@pytest.mark.slow
def test_a_service_without_a_worker_tells_of_the_stall_and_then_of_its_end(serve, meadow, receiver, clock):
    run = serve(worker=False, Notify=receiver.config()).post("Customer", {"GUIDCustomer": 1}, run=True)["run"]
    clock.advance(901)

    stalled = receiver.awaited("stalled")
    serve(Notify=receiver.config())

    assert (stalled["id"], stalled["detail"][:9]) == (run["id"], "No worker")
    assert receiver.awaited("recovered")["recovered_from"] == ["stalled"]


@pytest.mark.slow
def test_paused_automatic_runs_are_a_stall(serve, meadow, receiver, clock):
    bridge = serve(worker=False, Notify=receiver.config(), AutoRun={"IntervalSeconds": 10})
    run = bridge.post("Customer", {"GUIDCustomer": 1}, run=True)["run"]
    bridge.http.post(f"/v1/runs/{run['id']}/cancel")
    clock.advance(911)

    assert receiver.awaited("stalled")["detail"].startswith("A cancel has paused")


def test_a_refused_notification_is_tried_for_a_day_under_one_id(serve, meadow, receiver, clock, either_database):
    clock.stop()
    bridge, receiver.status = serve(Notify=receiver.config()), 500
    bridge.deliver("Customer", BAD)
    for attempts, seconds in ((1, 30), (2, 23 * 3600), (3, 3600)):
        eventually(lambda attempts=attempts: bridge.postponed_attempts() == [attempts])
        clock.advance(seconds)
    drained(bridge)

    assert (len(receiver.attempts), len(set(receiver.attempts)), receiver.messages) == (3, 1, [])


def test_a_receiver_that_hangs_holds_up_no_run_and_the_news_survives_a_kill(launch, meadow, receiver, either_database):
    service, receiver.status = launch(Notify=receiver.config(), LogLevel="DEBUG"), None
    service.api.deliver("Customer", BAD)
    eventually(lambda: receiver.attempts)

    assert service.api.deliver("Customer", BAD | {"Active": True})["state"] == "succeeded"
    service.kill()
    receiver.status = 200
    service.start()

    receiver.awaited("recovered")
    assert (receiver.types, receiver.attempts[0]) == (["partial", "recovered"], receiver.attempts[1])
    assert TOKEN not in service.log.read_text() and SECRET not in service.log.read_text()


@pytest.mark.slow
def test_a_push_tells_people_through_apprise_before_it_exits(configure, meadow, receiver, tmp_path):
    (tmp_path / ".meadow.config.json").write_text(
        json.dumps(configure(Notify=[{"URL": receiver.url.replace("http", "json")}], LogLevel="DEBUG"))
    )
    (tmp_path / "customers.json").write_text(json.dumps([BAD]))

    pushed = command("push", "customers.json", "--entity", "Customer", cwd=tmp_path)

    [message] = receiver.messages
    assert (message["type"], message["title"]) == (
        "failure",
        "Meadow Bridge, system default: some records failed or wait",
    )
    assert "Customer: 1 invalid_value Active" in message["message"]
    assert TOKEN not in pushed.stderr


def test_an_alert_that_comes_and_goes_is_told_three_times_an_hour():
    reported, told = [], []
    for second in range(0, 3700, 10):
        found = news(reported, [] if second % 20 else [Alert("partial")], lambda _: True, second)
        reported = found.reported
        told += [second] * len(found.begun + found.ended)

    assert told == [0, 10, 20, 30, 40, 50, 3600, 3610, 3620, 3630, 3640, 3650]


@pytest.mark.parametrize(
    ("receivers", "said"),
    [
        ([{"URL": f"https:///{TOKEN}"}], "Notify.0: URL: expected"),
        ([{"URL": f"nonsense://{TOKEN}"}], "Apprise knows"),
        ([{"URL": f"https://example.com/{TOKEN}", "On": ["fialed"]}], "Notify.0.On.0"),
        ([{"URL": f"https://example.com/{TOKEN}", "Secret": f"{TOKEN}!"}], "whsec_"),
        ([{"URL": f"json://example.com/{TOKEN}", "Secret": SECRET}], "another kind"),
        ([{"URL": f"https://example.com/{TOKEN}"}] * 2, "listed twice"),
    ],
)
def test_a_wrong_receiver_is_named_without_its_address(receivers, said, caplog):
    with pytest.raises(BadSetting) as refusal:
        load_settings(None, {"Notify": receivers})
    assert said in str(refusal.value) and TOKEN not in str(refusal.value) + caplog.text
