"""Senders that have only a token, a plain HMAC or a form, and the checks that they make first."""

import base64
import hmac
import json

import pytest

from tests.ingest.events.senders import send
from tests.ingest.events.test_archive import CUSTOMER, EVENTS, customer

TOKEN = "a-long-token"
KEYS = {"APIKeys": [{"key": "reader", "role": "read"}], "Events": [CUSTOMER], "WebhookSecret": TOKEN}
READER = {"Authorization": "Bearer reader"}


def kept(bridge):
    return bridge.http.get(EVENTS, params={"state": "all"}, headers=READER).json()["items"]


def test_a_token_comes_in_any_of_four_places_and_is_kept_nowhere(serve, configure, caplog):
    mapping = CUSTOMER | {
        "Mappings": {"Name": "{~D:Headers.x-mine:-~}{~D:Headers.x-original-uri:-~}{~D:Record.token~}"}
    }
    config = KEYS | {"WebhookScheme": "token", "WebhookHeader": "X-Mine", "Events": [mapping], "LogLevel": "DEBUG"}
    bridge, body = serve(**config), customer(1, token=TOKEN)
    basic = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    for headers in ({"Authorization": f"Basic {basic}"}, {"Authorization": f"Bearer {TOKEN}"}, {"X-Mine": TOKEN}):
        send(bridge, body, headers)
    send(bridge, body, {"X-Original-URI": f"/?token={TOKEN}"}, token=TOKEN, their_own="1")

    send(bridge, body, status=401, token="wrong")
    send(bridge, body, {"Authorization": "Basic ???"}, status=401)
    send(bridge, body, status=422, token=TOKEN, dry_run=True)
    assert bridge.http.post(f"{bridge.entity('Customer')}/records?token={TOKEN}", json={}).status_code in (401, 422)
    buffered = bridge.http.get(f"{bridge.entity('Customer')}/records", headers=READER).text
    own_log = [record.getMessage() for record in caplog.records if not record.name.startswith("http")]
    assert len(kept(bridge)) == 4 and "***" in buffered and TOKEN not in f"{kept(bridge)}{buffered}{own_log}"


@pytest.mark.parametrize("algorithm", ["sha1", "sha256", "sha512"])
def test_an_hmac_is_hex_or_base64_with_any_prefix(serve, algorithm):
    bridge = serve(**KEYS, WebhookScheme="hmac", WebhookHeader="X-Sig", WebhookAlgorithm=algorithm)
    mac = hmac.digest(TOKEN.encode(), (body := json.dumps(customer(1))).encode(), algorithm)
    for signature in (mac.hex(), f"{algorithm}={mac.hex().upper()}", f"v1,{base64.b64encode(mac).decode()}"):
        send(bridge, body, {"X-Sig": signature})
        send(bridge, f"{body} ", {"X-Sig": signature}, status=401)
    send(bridge, body, {"X-Sig": mac.hex()[-8:]}, status=401)
    assert len(kept(bridge)) == 3


def test_a_form_is_an_event_and_json_under_its_type_stays_json(serve):
    bridge, as_form = serve(Events=[CUSTOMER]), {"Content-Type": "application/x-www-form-urlencoded"}
    send(bridge, "type=x&data%5Bname%5D=Zo%C3%AB+L&tag[]=a&n=1&n=2&n[x]=3", as_form)
    send(bridge, '{"type": "a=b"}', as_form)
    bridge.http.post(EVENTS, data={"type": "x"}, files={"photo": ("me.png", b"\xff")})
    assert [event["event"] for event in kept(bridge)] == [
        {"type": "x", "data": {"name": "Zoë L"}, "tag": ["a"], "n": ["1", "2"], "n[x]": "3"},
        {"type": "a=b"},
        {"type": "x", "photo": "me.png"},
    ]


def test_checks_are_answered_and_neither_store_nor_show_anything(serve):
    bridge = serve(**KEYS, WebhookScheme="token")
    send(bridge, customer(""), token=TOKEN)
    http = bridge.http
    replies = [
        http.get(EVENTS, params={"state": "all"}),
        http.get(EVENTS, headers={"Authorization": f"Bearer {TOKEN}"}),
    ]
    replies += [http.head(EVENTS), http.options(f"{EVENTS}?token=x", headers={"WebHook-Request-Origin": "a.example"})]

    assert [(reply.status_code, reply.text) for reply in replies] == [(200, "")] * 4
    assert replies[-1].headers["WebHook-Allowed-Origin"] == "a.example"
    assert http.get(EVENTS, params={"hub.challenge": "123", "hub.mode": "subscribe"}).text == "123"
    assert http.get(EVENTS, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert len(kept(bridge)) == 1
