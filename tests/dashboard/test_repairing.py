import csv

from playwright.sync_api import expect

from tests.dashboard.browsing import button, card, cells, expect_run, find, leave_trouble, link, poll, region
from tests.lab.proxy import Hold


def customers(number, **fields):
    return [{"GUIDCustomer": f"c{n}", **fields} for n in range(number)]


def test_one_finds_why_a_key_has_not_arrived_fixes_the_cause_retries_and_sees_it_land(serve, lab, page):
    lab.sql("INSERT INTO Coupon (GUIDCoupon, Code) VALUES ('made-by-hand', 'SPRING')")
    bridge = serve()
    bridge.deliver("Coupon", {"GUIDCoupon": "spring", "Code": "SPRING", "Percent": 10})
    page.goto(bridge.address)

    find(page, "spring")
    coupon = card(page, "Coupon spring")
    expect(coupon).to_contain_text("Failed")
    expect(coupon).to_contain_text(bridge.buffer("Coupon")[0]["problem"]["detail"])
    lab.sql("DELETE FROM Coupon")
    button(coupon, "Retry").click()

    expect(coupon).to_contain_text("Delivered")
    [row] = lab.rows("Coupon")
    assert (row["Code"], row["Percent"]) == ("SPRING", 10)
    expect(coupon.get_by_role("definition")).to_contain_text([row["GUIDCoupon"], str(row["IDCoupon"])])
    expect(page.get_by_role("status")).to_contain_text("Run succeeded: 1 created")
    link(coupon, "in this run").click()
    expect_run(page, "Run of default", "Succeeded")


def test_a_waiting_record_leads_to_its_parent_and_lands_with_it(serve, lab, page):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": "has the ID 1"})
    bridge.deliver("Order", {"GUIDOrder": "o1", "GUIDCustomer": 1})
    page.goto(bridge.address)

    link(page, "1 waiting Order").click()
    link(card(page, "Order o1"), "Customer 1").click()
    expect(page.get_by_text("No such Customer is buffered or mapped.")).to_be_visible()
    bridge.post("Customer", {"GUIDCustomer": 1, "Name": "Late"})
    expect(card(page, "Customer 1")).to_contain_text("Pending")
    find(page, "o1")
    button(card(page, "Order o1"), "Retry").click()

    expect(card(page, "Order o1")).to_contain_text("Delivered")
    assert [row["IDCustomer"] for row in lab.rows("Order")] == [lab.rows("Customer")[1]["IDCustomer"]]


def test_run_leaves_failed_records_alone_and_retry_takes_them(serve, meadow, page):
    bridge = serve()
    leave_trouble(bridge)
    page.goto(bridge.address)

    button(page, "Run").click()
    expect_run(page, "Run of default", "Partial")
    expect(region(page, "Progress").get_by_role("rowheader")).to_have_text(["Order"])
    link(page, "Overview").click()
    button(page, "Retry failed").click()

    expect(region(page, "Progress").get_by_role("rowheader")).to_have_text(["Customer"])


def test_a_dry_run_shows_payloads_writes_nothing_and_leads_to_the_real_one(serve, meadow, page):
    bridge = serve()
    bridge.post("Customer", customers(2, Name="Rehearsed"))
    page.goto(bridge.address)

    button(page, "Dry run").click()

    expect_run(page, "Dry run of default", "Succeeded")
    expect(region(page, "Sample payloads")).to_contain_text('"Name": "Rehearsed"')
    assert (meadow.rows("Customer"), len(bridge.buffer("Customer"))) == ([], 2)
    button(page, "Run").click()
    expect_run(page, "Run of default", "Succeeded")
    assert len(meadow.rows("Customer")) == 2


def test_a_run_shows_its_pace_and_a_cancel_keeps_the_rest(serve, meadow, proxy, page):
    options = {"RecordThresholdForBulkUpsert": 0, "BulkUpsertBatchSize": 10, "AutoRun": {"PendingRecords": 1000}}
    bridge, hold = serve(**options, Meadow={"Concurrency": 1}), Hold()
    proxy.once(lambda call: len(proxy.writes) == 3, hold)
    run = bridge.post("Customer", customers(60), run=True)["run"]
    page.goto(f"{bridge.address}/#/runs/{run['id']}")

    expect(cells(page, "Customer")).to_contain_text(["20 created, 40 remaining", "20 of 60", "/s", " s"])
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "20")
    button(page, "Cancel run").click()
    expect_run(page, "Run of default", "Cancel")
    hold.released.set()

    expect_run(page, "Run of default", "Cancelled")
    assert bridge.buffer("Customer", state="pending")
    link(page, "Overview").click()
    expect(page.get_by_text("Automatic runs paused")).to_be_visible()


def test_problems_are_grouped_by_cause_and_the_csv_has_them_all(serve, meadow, page):
    bridge = serve(APIKeys=[{"key": "secret", "role": "ingest"}])
    bridge.http.headers["Authorization"] = "Bearer secret"
    run = bridge.deliver("Customer", [*customers(5, Active="perhaps"), {"GUIDCustomer": "long", "Name": "x" * 99}])
    page.add_init_script("sessionStorage.setItem('meadow-bridge-key:/v1/', 'secret')")
    page.goto(f"{bridge.address}/#/runs/{run['id']}")

    problems = region(page, "Problems")
    expect(problems.get_by_role("heading", level=3)).to_have_text(
        ["Invalid value in Customer, field Active", "Truncated in Customer, field Name"]
    )
    expect(problems).to_contain_text("And 2 more.")
    with page.expect_download() as download:
        button(page, "Download CSV").click()

    assert download.value.suggested_filename == f"problems-{run['id']}.csv"
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert sorted(row["key"] for row in rows) == ["c0", "c1", "c2", "c3", "c4", "long"]


def test_discarding_asks_first_and_spares_a_record_corrected_meanwhile(serve, meadow, page):
    bridge, dialog = serve(), page.get_by_role("dialog")
    bridge.deliver("Customer", customers(5, Active="perhaps"))
    page.goto(f"{bridge.address}/#/systems/default/entities/Customer")

    button(card(page, "Customer c0"), "Discard…").click()
    button(dialog, "Discard").click()
    expect(page.get_by_role("status")).to_contain_text("Discarded 1 record.")
    button(card(page, "Customer c1"), "Discard…").click()
    page.keyboard.press("Escape")
    button(card(page, "Customer c2"), "Discard…").click()
    bridge.post("Customer", {"GUIDCustomer": "c2", "Active": True})
    button(dialog, "Discard").click()
    expect(page.get_by_role("status")).to_contain_text("Nothing was discarded")
    assert [item["key"] for item in bridge.buffer("Customer", state="failed")] == ["c1", "c3", "c4"]

    button(page, "Discard all failed…").click()
    button(dialog, "Discard").click()
    expect(page.get_by_text("No failed records.")).to_be_visible()
    assert [item["key"] for item in bridge.buffer("Customer")] == ["c2"]


def test_held_deletes_go_only_after_consent(serve, meadow, page):
    bridge = serve(MaxDeleteFraction=0.2)
    bridge.deliver("Customer", customers(4))
    run = bridge.deliver("Customer", customers(3, Deleted=True))
    page.goto(f"{bridge.address}/#/runs/{run['id']}")

    button(page, "Allow…").click()
    button(page, "Go back").click()
    assert len(bridge.items("/v1/runs")) == 2
    button(page, "Allow…").click()
    button(page, "Delete the rows").click()

    expect_run(page, "Run of default", "Succeeded")
    assert sum(row["Deleted"] for row in meadow.rows("Customer")) == 3


def test_a_reconcile_shows_what_differs(serve, lab, page):
    bridge = serve()
    bridge.deliver("Customer", customers(3))
    lab.sql("DELETE FROM Customer LIMIT 1")
    page.goto(bridge.address)

    button(page, "Reconcile").click()

    expect_run(page, "Reconcile of default", "Partial")
    expect(region(page, "Progress")).to_contain_text("2 in agreement, 1 different")
    expect(region(page, "Problems")).to_contain_text("Row gone in Customer")


def test_a_meadow_that_is_down_shows_on_the_overview_and_on_the_run(serve, page):
    bridge = serve(RecordPushRetryThreshold=0)
    page.goto(bridge.address)
    expect(page.get_by_text("Trouble with Meadow")).to_be_visible()
    run = bridge.deliver("Customer", customers(1))
    poll(page)

    link(page, "Run: 1 remaining").click()

    expect_run(page, "Run of default", "Failed")
    expect(region(page, "Summary")).to_contain_text(run["error"])


def test_a_clone_shows_as_a_run_that_has_no_buffer_to_act_on(serve, lab, page, tmp_path):
    lab.sql("INSERT INTO Author (GUIDAuthor, Name) VALUES ('first', 'A'), ('second', 'B')")
    bridge = serve(Destination={"URL": f"sqlite:///{tmp_path}/copy.db"})
    bridge.run(kind="clone", entities=["Author"])
    page.goto(bridge.address)

    link(page, "Clone: 2 created").click()

    expect_run(page, "Clone of default", "Succeeded")
    expect(cells(page, "Author")).to_contain_text(["2 created", "2 of 2"])
    expect(page.get_by_role("main").locator("a, button")).to_have_count(0)
