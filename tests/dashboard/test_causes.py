import csv
import socket
from contextlib import ExitStack

from playwright.sync_api import expect

from tests.dashboard.browsing import button, card, expect_run, find, link, region
from tests.ingest.events.senders import send
from tests.lab.causes import Receiver, groups, leave_three_causes
from tests.lab.customers import CONFIG, NO_EMAILS, SIXTY, held, night, stored


def group(page, name):
    return page.get_by_role("group", name=name)


def test_an_operator_goes_from_a_notification_to_the_cause_and_sees_the_rest_land(serve, lab, page):
    with Receiver().running() as receiver:
        bridge, dialog = (
            serve(Notify=receiver.config(), PublicURL="https://bridge.example.com"),
            page.get_by_role("dialog"),
        )
        leave_three_causes(bridge, lab, each=30)
        page.goto(receiver.awaited("partial")["url"].replace("https://bridge.example.com", bridge.address))

        link(page, "Show in the buffer").nth(1).click()
        expect(page.get_by_text("Only the records with this cause: Invalid value, field Percent")).to_be_visible()
        expect(page.get_by_role("article").first).to_have_accessible_name("Coupon percent0")
        with page.expect_download() as download:
            button(group(page, "invalid_value"), "Export").click()
        assert len(list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))) == 31
        for name, question in (("unknown_column", "Discard 32 failed Coupon"), ("invalid_value", "Discard 31 failed")):
            button(group(page, name), "Discard group…").click()
            expect(dialog).to_contain_text(question)
            button(dialog, "Discard").click()
            expect(group(page, name)).to_have_count(0)
        assert groups(bridge, "Coupon") == [("failed", "refused", "Code", 30)]
        lab.sql("DELETE FROM Coupon")
        button(group(page, "refused"), "Retry group").click()

        expect(page.get_by_role("status")).to_contain_text("Run succeeded: 30 created")
        assert (len(lab.rows("Coupon")), receiver.awaited("recovered")["recovered_from"]) == (30, ["partial"])


def test_deletes_are_marked_and_the_held_ones_have_one_button(serve, meadow, page):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": n} for n in range(100)])
    bridge.post("Customer", [{"GUIDCustomer": n} for n in range(20)], snapshot=True)
    page.goto(bridge.address)

    link(page, "Deletes held in Customer: 80 of 100 rows").click()
    expect(group(page, "deletes_held")).to_contain_text("80 of 100 rows")
    expect(page.get_by_role("article").first.locator(".badge")).to_contain_text(["Pending", "Held", "Delete"])
    button(page, "Allow…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Delete 80 of 100 Customer rows from Meadow?")
    button(page, "Delete the rows").click()

    expect_run(page, "Run of default", "Succeeded")
    assert sum(row["Deleted"] for row in meadow.rows("Customer")) == 80


def test_a_line_lands_with_its_pending_order_and_customer(serve, meadow, page):
    bridge = serve()
    bridge.deliver("OrderLine", {"GUIDOrderLine": "line", "GUIDOrder": "order"})
    bridge.post("Order", {"GUIDOrder": "order", "GUIDCustomer": "ada"})
    bridge.post("Customer", {"GUIDCustomer": "ada"})
    page.goto(f"{bridge.address}/#/search?q=line")
    line = card(page, "OrderLine line")

    expect(line).to_contain_text("Its parent has been posted since. Retry delivers both.")
    expect(line.get_by_role("definition").first).to_contain_text("Pending")
    button(line, "Retry").click()

    expect(page.get_by_role("status")).to_contain_text("Run succeeded: 3 created")
    assert meadow.rows("OrderLine")[0]["IDOrder"] == meadow.rows("Order")[0]["IDOrder"]


def test_focus_moves_to_the_next_record_after_a_discard(serve, sandbox, page):
    bridge = serve()
    bridge.post("Customer", [{"GUIDCustomer": f"c{n}"} for n in range(12)])
    page.goto(f"{bridge.address}/#/systems/default/entities/Customer")

    for key, neighbour in (("c6", "c7"), ("c11", "c10")):
        button(card(page, f"Customer {key}"), "Discard…").click()
        button(page.get_by_role("dialog"), "Discard").click()
        expect(button(card(page, f"Customer {neighbour}"), "Discard…")).to_be_focused()


def test_the_search_box_follows_the_address_and_007_is_no_id(serve, sandbox, page):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": f"c{n}"} for n in range(7)])
    page.goto(f"{bridge.address}/#/search?q=c1")
    expect(page.get_by_role("searchbox")).to_have_value("c1")

    find(page, "007")
    expect(page.get_by_text("No such record")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("c1")
    link(page, "Overview").click()
    expect(region(page, "System default")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_the_api_reference_loads_nothing_from_elsewhere(serve, page):
    bridge, asked = serve(), []
    page.route("**/*", lambda route: route.continue_() if bridge.address in route.request.url else route.abort())
    page.on("request", lambda request: asked.append(request.url))

    page.goto(f"{bridge.address}/docs")
    page.get_by_text("Post Records").click()
    button(page, "Try it out").click()
    page.get_by_label("Request content type").select_option("multipart/form-data")

    expect(page.locator("input[type=file]")).to_be_visible()
    assert all(url.startswith((bridge.address, "data:")) for url in asked)


def test_each_cause_of_a_hold_can_be_allowed_or_discarded_alone(serve, meadow, page):
    bridge, dialog = serve(**CONFIG), page.get_by_role("dialog")
    night(bridge, SIXTY)
    night(bridge, [*NO_EMAILS, ("9.78E+12", "Atlas", "")])
    page.goto(bridge.address)

    link(page, "Mass clear in Customer, field Email: 60 records").click()
    expect(group(page, "mass_clear")).to_contain_text('Email would go from "p3@example.com" to blank')
    button(group(page, "mass_clear"), "Allow…").click()
    expect(dialog).to_contain_text("Write 60 held Customer records to Meadow?")
    button(dialog, "Write the records").click()
    expect_run(page, "Run of default", "Succeeded")
    assert (stored(meadow), held(bridge)) == (NO_EMAILS, {"doubtful_key": 1})

    button(page, "Run").click()
    expect(dialog).to_contain_text("Allow mass clear?")
    button(dialog, "Go back").click()
    link(page, "Overview").click()
    button(page, "Discard group…").click()
    button(dialog, "Discard").click()
    expect(button(page, "Allow…")).to_have_count(0)
    assert bridge.buffer("Customer") == []


def test_a_discard_and_a_retry_take_only_what_was_shown(serve, lab, page):
    bridge = serve()
    lab.sql("INSERT INTO Coupon (GUIDCoupon, Code) VALUES ('typed-1', 'A'), ('typed-2', 'B'), ('typed-3', 'C')")
    bridge.deliver("Coupon", [{"GUIDCoupon": code, "Code": code} for code in "AB"])
    page.goto(f"{bridge.address}/#/systems/default/entities/Coupon")
    lab.sql("DELETE FROM Coupon WHERE Code <> 'C'")
    button(card(page, "Coupon A"), "Retry").click()
    expect(page.get_by_role("status")).to_contain_text("Run succeeded: 1 created")
    expect(card(page, "Coupon A")).to_have_count(0)

    button(page, "Discard group…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Discard 1 failed Coupon")
    bridge.wait(bridge.post("Coupon", {"GUIDCoupon": "C", "Code": "C"}, run=True, retry_failed=False)["run"])
    button(page.get_by_role("dialog"), "Discard").click()

    expect(page.get_by_role("status")).to_contain_text("Discarded 1 record.")
    assert [record["key"] for record in bridge.buffer("Coupon")] == ["C"]


def test_deletes_show_whose_rows_they_are_and_a_timeline_only_what_changed(serve, meadow, page):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": n, "Name": f"Person {n}", "Active": True} for n in range(60)])
    bridge.deliver(
        "Customer", [{"GUIDCustomer": 0, "Name": "Renamed", "Active": True}, {"GUIDCustomer": 1, "Active": "?"}]
    )
    bridge.post("Customer", {"GUIDCustomer": 2, "Deleted": True})
    page.goto(bridge.address)
    link(page, "1 of 60 Customer rows").click()
    expect(page.get_by_role("article")).to_have_count(1)
    expect(card(page, "Customer 2")).to_contain_text("Name: Person 2")

    find(page, "0")
    newest = region(page, "Timeline").locator(".group").first
    expect(newest.get_by_role("rowheader")).to_have_text(["Name"])
    run = bridge.wait(bridge.post("Customer", [{"GUIDCustomer": 0}], snapshot=True, run=True)["run"])
    page.goto(f"{bridge.address}/#/runs/{run['id']}")
    expect(region(page, "Problems")).to_contain_text("Name: Person")


def test_search_finds_a_rejected_event_and_silent_servers_do_not_hold_up_each_other(serve, page):
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(8)]
        systems = {f"s{port}": {"Meadow": {"ServerURL": f"http://127.0.0.1:{port}/1.0/"}} for port in silent}
        bridge = serve(
            Systems=systems, Events=[{"Entity": "Author", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {}}]
        )
        send(bridge, {"ID number": "a-17"})
        page.goto(bridge.address)
        expect(page.get_by_text("No answer within 5 s.")).to_have_count(8)
        find(page, "a-17")
        expect(card(page, "Event 1")).to_contain_text("comes out empty")
