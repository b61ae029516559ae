import asyncio
import json
import time

import httpx
import pytest

from app.meadow.cancellation import Cancellation
from app.meadow.config import MeadowSettings
from app.meadow.errors import MeadowFailure, TryAgain
from app.meadow.transport.client import MeadowClient
from app.telemetry.meter import Meter
from tests.lab.bridge import counts
from tests.lab.proxy import Proxy

PASSWORD = "made-up-password"


def stamp(request):
    request.headers["X-Stamp"] = request.method


def customers(number):
    return [{"GUIDCustomer": n} for n in range(number)]


def logins(proxy):
    return sum(call.path == "Authenticate" for call in proxy.calls)


@pytest.fixture
def guarded(start_lab):
    lab = start_lab(login=f"bridge:{PASSWORD}")
    with Proxy(lab.url).running() as proxy:
        yield proxy


def with_client(url, work, **settings):
    async def main():
        client = MeadowClient(url, MeadowSettings(**settings), Meter())
        try:
            return await work(lambda path="Book/Schema": client.request("GET", path, Cancellation()))
        finally:
            await client.aclose()

    return asyncio.run(main())


def test_an_expired_login_is_renewed_once_for_all_requests_in_flight(serve, guarded):
    async def expire(call):
        if len(guarded.writes) > 20 and logins(guarded) == 1:
            call.headers.pop("cookie", None)

    guarded.fault = expire
    bridge = serve(Meadow={"ServerURL": guarded.url, "UserID": "bridge", "Password": PASSWORD})

    assert (counts(bridge.deliver("Customer", customers(60))), logins(guarded)) == ({"created": 60}, 2)


@pytest.mark.parametrize(("login", "attempts"), [({"UserID": "bridge", "Password": "not-the-password"}, 1), ({}, 0)])
def test_a_refused_or_missing_login_fails_the_run_at_once(serve, guarded, login, attempts):
    run = serve(Meadow={"ServerURL": guarded.url, **login}).deliver("Customer", customers(5))
    assert (run["state"], counts(run), logins(guarded)) == ("failed", {"remaining": 5}, attempts)
    assert "login" in run["error"]
    assert "not-the-password" not in run["error"]


def test_tokens_headers_and_the_hook_reach_every_request(serve, proxy):
    given = {
        "Token": "token-1",
        "SessionToken": "token-2",
        "Headers": {"X-Tenant": "7"},
        "PrepareRequest": f"{__name__}:stamp",
    }
    assert serve(Meadow=given).deliver("Customer", customers(1))["state"] == "succeeded"
    assert {
        (
            call.headers["authorization"],
            call.path.partition("?")[2],
            call.headers["x-tenant"],
            call.headers["x-stamp"] == call.method,
        )
        for call in proxy.calls
    } == {("Bearer token-1", "SessionToken=token-2", "7", True)}


def test_a_session_token_joins_a_paths_own_query(proxy):
    with_client(proxy.url, lambda get: get("Books?includeDeleted=true"), SessionToken="t")
    assert [call.path for call in proxy.calls] == ["Books?includeDeleted=true&SessionToken=t"]


def test_requests_in_flight_are_limited_across_systems(serve, proxy):
    proxy.fault = lambda call: asyncio.sleep(0.02)
    bridge = serve(Meadow={"Concurrency": 3}, Systems={"other": {}})
    for run in [system.post("Customer", customers(20), run=True)["run"] for system in (bridge, bridge.of("other"))]:
        assert bridge.wait(run)["state"] == "succeeded"
    assert proxy.most_in_flight == 3


def test_the_rate_limit_spaces_requests(sandbox):
    started = time.monotonic()
    with_client(sandbox.url, lambda get: asyncio.gather(*(get() for _ in range(11))), RequestsPerSecond=20)
    assert time.monotonic() - started >= 0.49


def test_retry_after_holds_back_every_request(proxy):
    async def work(get):
        with pytest.raises(TryAgain):
            await get()
        await get()

    proxy.once(lambda call: True, lambda call: asyncio.sleep(0, httpx.Response(429, headers={"Retry-After": "1"})))
    started = time.monotonic()
    with_client(proxy.url, work)
    assert time.monotonic() - started >= 1


def test_a_pause_too_long_to_wait_ends_the_run(proxy):
    async def work(get):
        with pytest.raises(TryAgain):
            await get()
        with pytest.raises(MeadowFailure, match="asked for no requests"):
            await get()

    proxy.fault = lambda call: asyncio.sleep(
        0, httpx.Response(503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
    )
    with_client(proxy.url, work)


def test_an_error_sent_as_200_is_an_error_without_stack_sql_or_secret(proxy):
    said = {
        "Error": "Bad token-1 in SELECT * FROM Book\n    at query (db.js:1)",
        "Stack": "at db.js",
        "Query": "SELECT 1",
    }
    proxy.fault = lambda call: asyncio.sleep(0, httpx.Response(200, json=said))
    assert str(with_client(proxy.url, lambda get: get(), Token="token-1")) == "HTTP 500 (Bad *** in)"


def test_logs_are_json_with_ids_and_hold_no_secret_or_record(launch, guarded):
    meadow = {"ServerURL": guarded.url, "UserID": "bridge", "Password": PASSWORD}
    service = launch(Meadow=meadow, LogLevel="debug", APIKeys=[{"key": "made-up-key", "role": "admin"}])
    service.api.http.headers.update({"Authorization": "Bearer made-up-key", "X-Request-ID": "trace-1"})
    guarded.once(lambda call: call.is_write, lambda call: asyncio.sleep(0, httpx.Response(503)))

    run = service.api.deliver("Coupon", [{"GUIDCoupon": f"private-{n}", "Code": "private"} for n in range(2)])

    shown = str(
        [
            service.api.guid_map("Coupon", key="private-0"),
            service.api.overview("Coupon"),
            service.api.items("/v1/systems"),
        ]
    )
    log = service.log.read_text()
    assert not [word for word in (PASSWORD, "made-up-key") if word in log + shown]
    assert "private" not in log
    events = [json.loads(line) for line in log.splitlines()]
    assert {event.get("run_id") for event in events if event["event"] in ("run_started", "meadow_retry")} == {run["id"]}
    assert {event["request_id"] for event in events if event["event"] == "request"} == {"trace-1"}
