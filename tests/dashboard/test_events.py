from playwright.sync_api import expect

from tests.dashboard.browsing import button, card, link
from tests.ingest.events.senders import send

MAPPING = {"Entity": "Customer", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}}


def test_rejected_events_are_shown_replayed_and_discarded(serve, lab, page):
    send(serve(Events=[MAPPING]), [{"key": 1, "name": "<b>Ada</b>"}, {"name": "Bob"}])
    bridge = serve(Events=[MAPPING | {"GUIDTemplate": "{~D:Record.key~}"}])
    page.goto(bridge.address)

    link(page, "2 events could not be mapped").click()
    expect(card(page, "Event 1")).to_contain_text("GUIDCustomer comes out empty")
    expect(card(page, "Event 1")).to_contain_text("<b>Ada</b>")
    button(card(page, "Event 1"), "Replay…").click()
    expect(page.get_by_role("dialog")).to_contain_text("A dry run: 1 would be created")
    assert bridge.buffer("Customer") == []
    button(page.get_by_role("dialog"), "Replay").click()
    expect(page.get_by_role("article")).to_have_count(1)
    button(card(page, "Event 2"), "Discard…").click()
    button(page, "Discard").click()

    expect(page.get_by_role("main")).to_contain_text("No rejected events.")
    assert [item["key"] for item in bridge.buffer("Customer")] == ["1"]

    bridge.run()
    link(page, "All").click()
    page.get_by_label("Holds the text").fill("ada")
    button(page, "Search").click()
    link(card(page, "Event 1"), "Customer 1").click()
    link(page, "Event 1").click()
    expect(card(page, "Event 1")).to_contain_text("Mapped")
