import httpx
import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import button, card, expect_run, link, region
from tests.lab.bridge import counts
from tests.lab.processes import free_port
from tests.lab.proxy import Hold, Proxy

IN_TENS = {"RecordThresholdForBulkUpsert": 0, "BulkUpsertBatchSize": 10}


def customers(number):
    return [{"GUIDCustomer": f"c{n}"} for n in range(number)]


def show(page, bridge, run):
    page.goto(f"{bridge.address}/#/runs/{run['id']}")


def test_a_second_click_on_cancel_starts_nothing(serve, meadow, page):
    bridge = serve(worker=False)
    bridge.post("Customer", customers(3))
    show(page, bridge, bridge.start(dry_run=True))
    expect(button(page, "Cancel run")).to_be_visible()
    box = button(page, "Cancel run").bounding_box()
    spot = (box["x"] + box["width"] - 10, box["y"] + 10)

    page.mouse.click(*spot)
    expect_run(page, "Dry run of default", "Cancelled")
    page.mouse.click(*spot)
    button(page, "Run").dispatch_event("click", {"detail": 2})
    link(page, "Runs").click()

    expect(page.get_by_role("rowheader")).to_have_count(1)


def test_run_on_a_runs_page_repeats_that_run_for_real(serve, lab, page):
    lab.sql("INSERT INTO Coupon (GUIDCoupon, Code) VALUES ('by-hand', 'A')")
    bridge = serve()
    bridge.deliver("Coupon", {"GUIDCoupon": 1, "Code": "A"})
    bridge.post("Customer", customers(1))
    lab.sql("DELETE FROM Coupon")
    show(page, bridge, bridge.run(entities=["Coupon"], dry_run=True))

    expect(region(page, "Summary")).to_contain_text("Would be created")
    button(page, "Run").click()

    expect_run(page, "Run of default", "Succeeded")
    assert (len(lab.rows("Coupon")), lab.rows("Customer")) == (1, [])


def test_a_dry_run_that_failed_says_how_far_it_looked(serve, meadow, proxy, page):
    async def without_orders(call):
        return httpx.Response(503) if call.path.startswith("Order") else None

    bridge, proxy.fault = serve(RecordPushRetryThreshold=1), without_orders
    bridge.post("Customer", customers(3))
    bridge.post("Order", [{"GUIDOrder": n, "GUIDCustomer": "c0"} for n in range(2)])
    show(page, bridge, bridge.run(dry_run=True))

    expect(region(page, "Summary")).to_contain_text("It stopped after looking at 3 of 5 records")
    expect(region(page, "Summary")).to_contain_text("1 request to Meadow had to be repeated.")
    expect(region(page, "Progress")).to_contain_text("3 would be created")
    expect(region(page, "Problems")).to_contain_text("It did not get to 2 records.")


def test_a_frozen_meadow_shows_as_trouble_while_the_run_waits(serve, meadow, proxy, page):
    bridge, hold = serve(Meadow={"Concurrency": 1}), Hold()
    bridge.deliver("Customer", customers(1))
    proxy.fault = hold
    bridge.post("Customer", customers(5), run=True)
    page.goto(bridge.address)

    expect(page.get_by_text("Trouble with Meadow")).to_be_visible()
    expect(page.get_by_text("has not answered for more than 10 s")).to_be_visible()
    hold.released.set()

    expect(page.get_by_text("Meadow answers")).to_be_visible()
    expect(page.get_by_text("A run is in trouble")).to_have_count(0)


def test_a_wrong_path_and_one_entitys_broken_server_show_as_trouble(serve, meadow, page):
    broken = {"Entities": {"Customer": {}, "Order": {"ServerURL": f"http://127.0.0.1:{free_port()}/1.0/"}}}
    wrong = {"ServerURL": meadow.url.replace("1.0", "2.0")}
    bridge = serve(Systems={"broken": broken, "wrong": wrong}, RecordPushRetryThreshold=50)
    bridge.of("wrong").post("Customer", customers(1))
    bridge.of("broken").post("Order", {"GUIDOrder": 1}, run=True)
    page.goto(bridge.address)

    expect(region(page, "System wrong")).to_contain_text("Trouble with Meadow")
    for text in ("Meadow answers", "Trouble with Meadow", "requests repeated"):
        expect(region(page, "System broken")).to_contain_text(text)


def test_a_cancel_tells_what_may_still_land_and_what_follows(serve, meadow, proxy, page):
    bridge, hold, second = (
        serve(**IN_TENS, Meadow={"Concurrency": 2}, AutoRun={"PendingRecords": 99}),
        Hold(True),
        Hold(),
    )

    async def fault(call):
        if hold.released.is_set():
            return await second(call)
        return await hold(call) if call.is_write else None

    proxy.fault = fault
    show(page, bridge, bridge.post("Customer", customers(60), run=True)["run"])
    assert hold.reached.wait(30)
    queued = bridge.start(dry_run=True)

    button(page, "Cancel run").click()
    summary = region(page, "Summary")
    expect(summary).to_contain_text("may still land")
    expect(link(summary, "see that dry run")).to_have_attribute("href", f"#/runs/{queued['id']}")

    expect(summary).to_contain_text("Up to 20 more records may have landed")
    expect(summary).to_contain_text("Automatic runs are paused")
    assert len(meadow.rows("Customer")) == 20
    hold.released.set()
    second.released.set()


@pytest.mark.parametrize("apart", ["a separate worker", "a login"])
def test_cancel_and_discard_work_with(apart, request, launch, start_lab, page):
    lab, hold = start_lab(**({"login": "user:pw"} if apart == "a login" else {})), Hold()
    with Proxy(lab.url).running() as proxy:
        config = {**IN_TENS, "Meadow": {"ServerURL": proxy.url, "Concurrency": 1}}
        if apart == "a login":
            config["Meadow"] |= {"UserID": "user", "Password": "pw"}
            bridge = launch(**config).api
        else:
            config["DatabaseURL"] = request.getfixturevalue("postgres").new_database()
            bridge = launch("serve", "--no-worker", **config).api
            launch("worker", **config)
        proxy.once(lambda call: len(proxy.writes) == 2, hold)
        show(page, bridge, run := bridge.post("Customer", customers(60), run=True)["run"])
        assert hold.reached.wait(30)

        button(page, "Cancel run").click()
        expect_run(page, "Run of default", "Cancelled")
        hold.released.set()
        expect(region(page, "Summary")).to_contain_text("Up to 10 more records may have landed")
        link(region(page, "Progress"), "Customer").click()
        expect(card(page, "Customer c10")).to_be_visible()
        button(page, "Discard all pending…").click()
        button(page.get_by_role("dialog"), "Discard").click()

        expect(page.get_by_role("status")).to_contain_text("Discarded 40 records. 10 records had been sent already")
        assert (counts(bridge.wait(run)), counts(bridge.run())) == ({"created": 10, "remaining": 50}, {})
        assert len(lab.rows("Customer")) <= 20
        page.close()


def test_runs_are_filtered_and_found_by_a_short_id_also_for_a_removed_system(serve, sandbox, page):
    run = serve(Systems={"gone": {}}).of("gone").deliver("Customer", customers(1))
    bridge = serve()
    bridge.run(kind="reconcile")
    page.goto(f"{bridge.address}/#/runs?system=")

    expect(page.get_by_role("rowheader")).to_have_count(2)
    link(page, "Integrate").click()
    expect(page.get_by_role("rowheader")).to_have_text([f"Run {run['id'][-8:]}"])
    link(page, "Failed").click()
    expect(page.get_by_text("No such runs.")).to_be_visible()
    page.goto(f"{bridge.address}/#/runs/{run['id'][-8:]}")

    expect_run(page, "Run of gone", "Succeeded")
    expect(region(page, "Summary")).to_contain_text("The system gone is no longer configured.")
    expect(region(page, "Records")).to_contain_text("Customer c0")
