import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import button, card, find, leave_trouble, link, poll, region, sign_in

KEYS = [
    *({"key": f"{role}-key", "role": role} for role in ("read", "ingest", "admin")),
    {"key": "crm-key", "role": "admin", "system": "crm"},
]


@pytest.fixture
def bridge(serve, sandbox, tolerated):
    tolerated.append("401")
    bridge = serve(APIKeys=KEYS, Systems={"crm": {}})
    bridge.http.headers["Authorization"] = "Bearer admin-key"
    return bridge


def test_the_files_need_no_key_and_come_under_a_strict_policy(bridge):
    del bridge.http.headers["Authorization"]
    for path, media_type in {"/": "text/html", "/static/views/run.js": "text/javascript"}.items():
        reply = bridge.http.get(path)
        policy = reply.headers["Content-Security-Policy"]
        assert (reply.status_code, reply.headers["Content-Type"].partition(";")[0]) == (200, media_type)
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert bridge.http.get(path, headers={"If-None-Match": reply.headers["ETag"]}).status_code == 304
    for path in ("/static/absent.js", "/static/%2e%2e/routes.py", "/static/views"):
        assert bridge.http.get(path).status_code == 404


def test_signing_in_keeps_the_address_and_signing_out_leaves_nothing(bridge, page):
    leave_trouble(bridge)
    page.goto(f"{bridge.address}/#/search?q=ada")
    expect(page.get_by_label("API key")).to_be_focused()

    sign_in(page, "wrong")
    expect(page.get_by_text("The service does not accept that key.")).to_be_visible()
    sign_in(page, "ключ")
    expect(page.get_by_text("A key is printable ASCII without blanks.")).to_be_visible()
    sign_in(page, "read-key")
    expect(card(page, "Customer ada")).to_be_visible()
    page.reload()
    expect(card(page, "Customer ada")).to_be_visible()
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]

    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_have_value("")
    assert (page.evaluate("sessionStorage.length"), "Customer" in page.content()) == (0, False)


def test_a_question_does_not_outlive_the_key_that_it_was_asked_for(bridge, page):
    leave_trouble(bridge)
    page.goto(f"{bridge.address}/#/search?q=bob")
    sign_in(page, "admin-key")
    button(page, "Discard…").click()
    expect(page.get_by_role("dialog")).to_be_visible()

    page.route("**/v1/**", lambda route: route.continue_(headers={"Authorization": "Bearer revoked"}))
    poll(page)

    expect(page.get_by_label("API key")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_each_role_is_offered_only_what_it_may_do(bridge, page):
    leave_trouble(bridge)
    starts = ["Run", "Dry run", "Retry failed", "Reconcile", "Repair…"]
    offers = {"read": ([], []), "ingest": (starts, ["Retry"]), "admin": (starts, ["Retry", "Discard…"])}
    page.goto(bridge.address)

    for role, (on_system, on_record) in offers.items():
        sign_in(page, f"{role}-key")
        link(page, "Overview").click()
        expect(region(page, "System default")).to_be_visible()
        expect(region(page, "System default").get_by_role("button")).to_have_text(on_system)
        find(page, "bob")
        expect(card(page, "Customer bob")).to_be_visible()
        expect(card(page, "Customer bob").get_by_role("button")).to_have_text(on_record)
        button(page, "Sign out").click()


def test_only_an_admin_is_offered_a_cancel(serve, page, tolerated):
    tolerated.append("401")
    bridge = serve(worker=False, APIKeys=KEYS[:3])
    bridge.http.headers["Authorization"] = "Bearer admin-key"
    page.goto(f"{bridge.address}/#/runs/{bridge.start()['id']}")

    for key, offered in {"ingest-key": 0, "admin-key": 1}.items():
        sign_in(page, key)
        expect(region(page, "Summary")).to_contain_text("Queued")
        expect(button(page, "Cancel run")).to_have_count(offered)
        button(page, "Sign out").click()


def test_a_confined_key_sees_its_own_system(bridge, page, tolerated):
    tolerated.append("403")
    leave_trouble(bridge)
    page.goto(bridge.address)

    sign_in(page, "crm-key")

    expect(page.get_by_role("heading", level=2)).to_have_text(["System crm"])
    find(page, "ada")
    expect(page.get_by_text("No such record")).to_be_visible()
    page.goto(f"{bridge.address}/#/systems/default/entities/Customer")
    expect(page.get_by_text("Your key is confined to the system crm.")).to_be_visible()


def test_a_key_that_stops_working_brings_the_form_back(bridge, page):
    page.goto(bridge.address)
    sign_in(page, "read-key")
    expect(region(page, "System default")).to_be_visible()

    page.route(re.compile("/v1/"), lambda route: route.continue_(headers={"Authorization": "Bearer withdrawn"}))
    poll(page)

    expect(page.get_by_label("API key")).to_be_focused()
    expect(region(page, "System default")).to_have_count(0)
