import json
import re

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect

from app.main import create_app
from app.settings import Settings
from tests.dashboard.browsing import button, card, cells, expect_run, find, leave_trouble, link, poll, region
from tests.lab.processes import serving

MARKUP = '<img src=x onerror="document.title=1"> & #?/%2F+..'


@pytest.fixture
def bridge(serve, sandbox):
    return serve()


def test_the_overview_counts_each_entity_and_charts_real_runs(bridge, page):
    leave_trouble(bridge)
    bridge.post("Customer", [{"GUIDCustomer": key} for key in "xyz"])
    bridge.run(dry_run=True)

    page.goto(bridge.address)

    expect(cells(page, "Customer")).to_have_text(["3", "0", "1", "1", re.compile(r"\d+ s")])
    expect(cells(page, "Order")).to_contain_text(["0", "1", "0", "0"])
    expect(page.get_by_text("Sandbox Meadow answers")).to_be_visible()
    column = page.get_by_role("figure").get_by_role("link")
    expect(column).to_have_accessible_name(re.compile("^Partial, .*: 1 created, 1 waiting, 1 failed$"))
    column.click()
    expect_run(page, "Run of default", "Partial")


def test_empty_views_say_what_to_do(bridge, page, tolerated):
    tolerated.append("404")
    for address, advice in {
        "": f"curl '{bridge.address}/v1/systems/default/entities/Customer/records?run=true'",
        "runs": "No runs yet.",
        "search": "Did it arrive?",
        "search?q=nobody": "It was never posted",
        "runs/0123": "There is no such run.",
        "systems/default/entities/Book": "No Book has been posted to default.",
        "systems/%E0/entities/Book": "no view at this address",
    }.items():
        page.goto(f"{bridge.address}/#/{address}")
        expect(page.get_by_role("main")).to_contain_text(advice)


def test_a_record_is_found_by_key_guid_or_id_in_any_system(serve, sandbox, page):
    bridge = serve(Systems={"crm": {}})
    bridge.of("crm").deliver("Customer", {"GUIDCustomer": "ada"})
    [row] = sandbox.rows("Customer")
    page.goto(bridge.address)

    for text, shown in {row["GUIDCustomer"]: "by its GUID", str(row["IDCustomer"]): "by its ID", "ada": "crm"}.items():
        find(page, text)
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Search for {text}")
        expect(card(page, "Customer ada")).to_contain_text(shown)


def test_markup_stays_text_and_an_awkward_key_survives_every_link(bridge, page):
    run = bridge.deliver("Customer", {"GUIDCustomer": MARKUP, "Active": "<b>yes</b>", "<i>field</i>": "<script>"})
    page.goto(f"{bridge.address}/#/runs/{run['id']}")
    elements = page.locator("main :is(img, b, i, script), dialog img")

    expect(region(page, "Problems")).to_contain_text("<b>yes</b>")
    expect(elements).to_have_count(0)
    link(page, MARKUP).click()
    expect(page.locator("pre")).to_contain_text('"<i>field</i>": "<script>"')
    assert json.loads(page.locator("pre").inner_text())["GUIDCustomer"] == MARKUP
    button(page, "Discard…").click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    expect(elements).to_have_count(0)
    button(page, "Discard").click()

    expect(page.get_by_text("No such Customer")).to_be_visible()
    assert bridge.buffer("Customer") == []


def test_numbers_keep_their_digits(bridge, page):
    bridge.post("Order", '{"GUIDOrder": 12345678901234567890123, "Total": 1234567890123456.10}')

    page.goto(f"{bridge.address}/#/search?q=12345678901234567890123")

    expect(page.locator("pre")).to_have_text('{ "GUIDOrder": 12345678901234567890123, "Total": 1234567890123456.10 }')


def test_a_long_buffer_is_paged(bridge, page):
    bridge.post("Customer", [{"GUIDCustomer": n} for n in range(55)])
    page.goto(f"{bridge.address}/#/systems/default/entities/Customer")
    expect(page.get_by_role("article")).to_have_count(25)

    link(page, "Newer records").click()

    expect(card(page, "Customer 25")).to_be_visible()
    link(page, "Newer records").click()
    expect(page.get_by_role("article")).to_have_count(5)
    link(page, "Older records").click()
    expect(page.get_by_role("article").first).to_have_accessible_name("Customer 25")
    link(page, "Older records").click()
    expect(page.get_by_role("article").first).to_have_accessible_name("Customer 0")


def test_polling_leaves_focus_typing_selection_scroll_and_open_records_alone(bridge, page):
    bridge.post("Customer", [{"GUIDCustomer": f"c{n}", "Name": "Kept"} for n in range(12)])
    page.goto(f"{bridge.address}/#/systems/default/entities/Customer")
    page.get_by_role("searchbox").fill("half typed")
    record = card(page, "Customer c6")
    record.get_by_text("Buffered record").click()
    record.locator("pre").select_text()
    button(record, "Discard…").focus()
    look = "[getSelection().toString(), Math.round(document.activeElement.getBoundingClientRect().top)]"
    before = page.evaluate(look)

    bridge.http.delete(f"{bridge.entity('Customer')}/records", params={"key": "c0"})
    bridge.post("Customer", [{"GUIDCustomer": "new"}, {"GUIDCustomer": "newer"}])
    expect(link(page, "Pending 13")).to_be_attached()

    expect(button(record, "Discard…")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half typed")
    assert "Kept" in before[0]
    assert page.evaluate(look) == [before[0], pytest.approx(before[1], abs=1)]


def test_a_record_is_found_and_discarded_by_keyboard_alone(bridge, page):
    leave_trouble(bridge)
    page.goto(bridge.address)
    expect(region(page, "System default")).to_be_visible()
    keys, title = page.keyboard, page.get_by_role("heading", level=1)

    keys.press("Tab")
    expect(button(page, "Skip to content")).to_be_focused()
    keys.press("Enter")
    expect(title).to_be_focused()
    keys.type("/bob\n")
    expect(title).to_have_text("Search for bob")
    expect(title).to_be_focused()
    for _ in range(3):
        keys.press("Tab")
    keys.press("Enter")
    expect(button(page, "Go back")).to_be_focused()
    keys.press("Tab")
    keys.press("Enter")

    expect(page.get_by_text("No such record")).to_be_visible()
    expect(title).to_be_focused()
    assert bridge.buffer("Customer") == []


def test_no_view_scrolls_sideways_on_a_narrow_screen(bridge, page):
    key = "k" * 300
    bridge.post("Customer", {"GUIDCustomer": key, "Active": "x" * 500})
    bridge.post("BookAuthorJoin", {"GUIDBookAuthorJoin": 1})
    dry, run = bridge.run(dry_run=True), leave_trouble(bridge)
    page.set_viewport_size({"width": 320, "height": 640})

    for address, title in {
        "": "Overview",
        f"runs/{run['id']}": "Run of default",
        "runs": "Runs",
        f"runs/{dry['id']}": "Dry run of default",
        "systems/default/entities/Customer": "Customer in default",
        f"search?q={key}": f"Search for {key}",
    }.items():
        page.goto(f"{bridge.address}/#/{address}")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, title


def test_an_unreachable_service_is_announced_until_it_is_back(bridge, page, tolerated):
    tolerated += ["ERR_FAILED", "502"]
    leave_trouble(bridge)
    page.goto(bridge.address)
    expect(cells(page, "Order").first).to_be_visible()
    alert, api = page.get_by_role("alert"), re.compile("/v1/")

    page.route(api, lambda route: route.abort())
    button(page, "Run").click()
    expect(alert).to_contain_text("Meadow Bridge cannot be reached.")
    expect(alert).to_contain_text("“Run” got no reply")
    expect(cells(page, "Order").first).to_be_visible()
    page.route(api, lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    poll(page)
    expect(alert).to_contain_text("HTTP 502")
    page.unroute(api)

    expect(alert).not_to_contain_text("cannot be reached")


def test_a_wrong_clock_in_the_browser_does_not_change_ages(bridge, page):
    bridge.post("Customer", {"GUIDCustomer": 1})
    page.clock.set_system_time("2099-01-01")

    page.goto(bridge.address)

    expect(cells(page, "Customer").last).to_have_text(re.compile(r"\d+ (s|min)$"))


def test_the_page_works_under_a_path_prefix(configure, sandbox, page):
    app = create_app(Settings.model_validate(configure()))
    front = FastAPI(lifespan=lambda _: app.router.lifespan_context(app))
    front.mount("/tools/bridge", app)

    with serving(front) as address:
        page.goto(f"{address}/tools/bridge/")
        expect(page.get_by_text("Sandbox Meadow is not confirmed")).to_be_visible()
        link(page, "Runs").click()
        expect(page.get_by_text("No runs yet.")).to_be_visible()
        page.close()
