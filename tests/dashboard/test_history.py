from playwright.sync_api import expect

from tests.dashboard.browsing import button, card, expect_run, find, link, region
from tests.lab.typed_rows import customer, type_in


def test_a_record_shows_its_warnings_and_each_write_with_before_and_after(serve, lab, page):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": "ada", "Tier": "first"})
    bridge.deliver("Customer", {"GUIDCustomer": "ada", "Tier": "<b>far too long a tier</b>"})
    page.goto(bridge.address)

    find(page, "ada")

    expect(card(page, "Customer ada")).to_contain_text("1 warning")
    expect(region(page, "Timeline")).to_contain_text("The rest was cut off.")
    expect(region(page, "Timeline").locator("td")).to_have_text(['"first"', '"<b>far too long "', '"first"'])


def test_a_run_lists_its_records_and_is_reverted_only_after_the_counts_and_a_yes(serve, lab, page):
    bridge = serve()
    bridge.deliver("Book", {"GUIDBook": 0, "Title": "good"})
    run = bridge.deliver("Book", [{"GUIDBook": n, "Title": "bad"} for n in range(30)])
    page.goto(f"{bridge.address}/#/runs/{run['id']}")
    expect(region(page, "Records").get_by_role("rowheader")).to_have_count(25)
    link(page, "More records").click()
    expect(region(page, "Records").get_by_role("rowheader")).to_have_count(5)
    link(page, "Updated").click()
    expect(region(page, "Records").get_by_role("rowheader")).to_have_text(["Book 0"])

    button(page, "Revert…").click()
    expect(page.get_by_role("dialog")).to_contain_text("A dry run shows: 1 would be updated, 29 would be deleted.")
    button(page, "Go back").click()
    assert [row["Title"] for row in lab.rows("Book") if not row["Deleted"]] == ["bad"] * 30
    button(page, "Revert…").click()
    button(page, "Revert").click()

    expect_run(page, "Revert of default", "Succeeded")
    assert [row["Title"] for row in lab.rows("Book") if not row["Deleted"]] == ["good"]


def test_a_missing_row_is_shown_as_such_and_repaired(serve, lab, page):
    bridge = serve()
    bridge.deliver("Book", {"GUIDBook": "lost", "Title": "Lost"})
    lab.reset()
    bridge.reconcile()
    page.goto(bridge.address)
    find(page, "lost")
    expect(card(page, "Book lost")).to_contain_text("is gone from Meadow")

    button(page, "Repair…").click()
    expect(page.get_by_role("dialog")).to_contain_text("A dry run shows: 1 would be created.")
    button(page, "Repair").click()

    expect_run(page, "Repair of default", "Succeeded")
    assert [row["Title"] for row in lab.rows("Book")] == ["Lost"]


def test_a_dry_run_shows_its_matches_and_a_record_what_matched_it(serve, lab, page):
    type_in(lab, "Customer", {"Email": "ada@x"})
    bridge = serve(MatchFields=["Email"])
    bridge.post("Customer", customer("ada", "ada@x"))
    page.goto(f"{bridge.address}/#/runs/{bridge.run(dry_run=True)['id']}")
    expect(region(page, "Matches")).to_contain_text("Customer: 1 record would take a row")
    expect(region(page, "Matches")).to_contain_text("ID 1 ")
    expect(region(page, "Problems")).to_contain_text("No record had a problem.")

    bridge.run()
    find(page, "ada")

    expect(region(page, "Timeline")).to_contain_text("Row matched by Email")


def test_a_partial_revert_leads_to_force_and_consent_and_its_run_is_marked(serve, lab, page):
    bridge = serve(MaxDeleteFraction=0.1)
    bridge.deliver("Book", {"GUIDBook": 0, "Title": "good", "Genre": "same"})
    run = bridge.deliver("Book", [{"GUIDBook": n, "Title": "<i>bad</i>", "Genre": "same"} for n in range(2)])
    lab.sql("UPDATE Book SET Title = 'typed' WHERE IDBook = 1")
    reverted = bridge.revert(run)
    page.goto(f"{bridge.address}/#/runs")
    expect(page.get_by_role("row").nth(2)).to_contain_text("Book")
    link(page, f"Run {run['id'][-8:]}").click()
    expect(region(page, "Records").get_by_text("Title:").filter(has_text="→")).to_have_text(
        'Title: "good" → "<i>bad</i>"'
    )
    expect(region(page, "Records").get_by_text("Genre:")).to_have_count(1)
    link(page, "see its revert").click()
    expect(region(page, "Summary")).to_contain_text(reverted["id"])

    button(page, "Allow the deletes…").click()
    button(page, "Delete the rows").click()
    expect(region(page, "Summary")).not_to_contain_text(reverted["id"])
    button(page, "Force the rest…").click()
    button(page, "Force").click()

    expect_run(page, "Revert of default", "Succeeded")
    assert [row["Title"] for row in lab.rows("Book") if not row["Deleted"]] == ["good"]
