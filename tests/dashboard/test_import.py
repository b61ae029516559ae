import json
from decimal import Decimal

from playwright.sync_api import expect

from tests.dashboard.browsing import button, card, expect_run, link, region, sign_in
from tests.ingest.events.senders import table
from tests.lab.linked_files import EXPECTED, FILES, SPOILT, stored, written


def choose(page, folder, files):
    page.get_by_label("Drop files here").set_input_files(written(folder, files))


def row(page, place):
    return page.get_by_role("group", name=place, exact=True)


def preview_and_import(page):
    button(page, "Preview").click()
    button(page, "Import").click()


def test_linked_files_are_mended_in_place_imported_and_reverted(serve, meadow, page, tmp_path):
    page.goto(serve().address)
    link(page, "Import").click()
    choose(page, tmp_path, SPOILT)
    expect(page.get_by_label("Name of customers", exact=True)).to_have_value("{~D:Record.Customer Name~}")
    expect(region(page, "customers.csv")).to_contain_text("<b>Bob</b>")

    button(page, "Preview").press("Enter")
    expect(region(page, "Preview").locator(".refused")).to_have_text("Refused2")
    for name, text in {"E-mail address": "cy@example.com", "Is Active": "yes", "Column 5": ""}.items():
        row(page, "customers.csv, line 4").get_by_label(name).fill(text)
    row(page, "orders.csv, line 3").get_by_label("total").fill("1250")
    row(page, "orders.csv, line 5").get_by_label("order_date").fill("14/04/2024")
    expect(button(page, "Import")).to_have_count(0)
    button(page, "Check again").press("Enter")
    button(page, "Import").press("Enter")

    expect_run(page, "Run of default", "Succeeded")
    assert stored(meadow) == EXPECTED
    button(page, "Revert…").click()
    button(page.get_by_role("dialog"), "Revert").click()
    expect_run(page, "Revert of default", "Succeeded")
    assert not any(stored(meadow).values())


def test_bad_rows_are_downloaded_and_taken_again_or_mended_in_the_buffer(serve, meadow, page, tmp_path):
    page.goto(f"{serve().address}/#/import")
    choose(page, tmp_path, SPOILT | {"customers.csv": FILES["customers.csv"].replace("=1+1,no", "=1+1,nope")})
    preview_and_import(page)
    button(page.get_by_role("dialog"), "Import").click()
    expect_run(page, "Run of default", "Partial")
    run_page, texts = page.url, {}
    for scope, name in (
        (page, "Download the rows of orders"),
        (page.locator(".group", has_text="field Active"), "Download to mend"),
    ):
        with page.expect_download() as download:
            button(scope, name).click()
        texts[download.value.suggested_filename] = download.value.path().read_text()
    assert '"=""008""",nope,<b>Bob</b>,"=""=1+1"""' in texts["Customer-to-mend.csv"]

    link(page, "Import").click()
    choose(
        page,
        tmp_path,
        {name: text.replace(",nope,", ",no,").replace(",31/04", ",14/04") for name, text in texts.items()},
    )
    preview_and_import(page)
    button(page.get_by_role("dialog"), "Import").click()
    expect_run(page, "Run of default", "Partial")
    page.goto(run_page.partition("#")[0] + "#/systems/default/entities/Order?state=failed")
    card(page, "Order 2").get_by_text("Mend", exact=True).click()
    card(page, "Order 2").get_by_label("Total").fill("1250")
    page.keyboard.press("Enter")

    expect(page.get_by_role("status")).to_contain_text("Run succeeded: 2 created")
    assert stored(meadow) == EXPECTED


def test_a_charset_is_asked_for_a_formula_shows_its_result_and_a_saved_mapping_returns(
    serve, meadow, page, tmp_path, tolerated
):
    tolerated += ["401", "422"]
    bridge = serve(APIKeys=[{"key": "k", "role": "admin"}])
    page.goto(f"{bridge.address}/#/import")
    sign_in(page, "k")
    choose(page, tmp_path, {"people.csv": "nr,who,level\n1,zoë,a\n".encode("windows-1252")})
    for label, text in (("Character set", "windows-1252"), ("Entity in Meadow", "Customer")):
        page.get_by_label(label).fill(text)
        page.keyboard.press("Enter")
    page.get_by_label("Name of people", exact=True).select_option("A formula…")
    page.get_by_label("Formula for Name").press_sequentially("UPPER(Record.who")
    expect(region(page, "people.csv")).to_contain_text("It ends too early")
    page.keyboard.type(")")
    expect(region(page, "people.csv")).to_contain_text("ZOË")
    page.get_by_text("Save the mapping").click()
    button(page, "Save mapping").click()
    expect(page.get_by_text("?mapping=people")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Download mapping").click()
    assert json.loads(download.value.path().read_text())["Mappings"] == {"Name": {"Formula": "UPPER(Record.who)"}}
    preview_and_import(page)
    expect_run(page, "Run of default", "Succeeded")

    page.goto(f"{bridge.address}/#/import")
    page.reload()
    choose(page, tmp_path, {"march.csv": "nr,who,level\n1,zoe,a\n"})
    button(page, "Preview").click()
    expect(region(page, "Preview")).to_contain_text('Name: "ZOË" → "ZOE"')
    assert table(meadow, "Customer", "Name") == {"1": ("ZOË",)}


def test_a_chosen_key_brings_its_links_a_chosen_column_its_format_and_codes_become_words(serve, meadow, page, tmp_path):
    bridge = serve()
    bridge.deliver("Customer", {"GUIDCustomer": "K-1"})
    bridge.deliver("Customer", {"GUIDCustomer": "K-1", "Deleted": True})
    page.goto(f"{bridge.address}/#/import")
    files = {"customers.csv": "handle,level\nK-1,G\nK-2,S\nK-3,\n", "orders.csv": 'id,buyer,owed\n1,K-2,"$1,888.16"\n'}
    choose(page, tmp_path, files)
    page.get_by_label("Total of orders", exact=True).select_option("owed")
    page.get_by_label("Key of customers", exact=True).select_option("handle")
    expect(page.get_by_label("IDCustomer of orders", exact=True)).to_have_value("{~D:Record.buyer~}")
    page.get_by_label("Tier of customers", exact=True).select_option("level")
    region(page, "customers.csv").get_by_text("Replace values").click()
    page.get_by_label("G becomes").fill("gold")
    expect(page.get_by_text("No column is surely the key")).to_have_count(0)

    preview_and_import(page)

    expect_run(page, "Run of default", "Succeeded")
    assert table(meadow, "Customer", "Tier") == {"K-1": ("gold",), "K-2": ("S",), "K-3": ("",)}
    assert table(meadow, "Order", "IDCustomer", "Total") == {"1": ("K-2", Decimal("1888.16"))}
    link(page, "Import").click()
    expect(region(page, "Preview")).to_contain_text("Customer: 2 to create, 1 to restore")


def test_the_system_is_chosen_a_link_has_two_parts_and_a_row_that_was_left_out_returns(serve, meadow, page, tmp_path):
    page.goto(f"{serve(Systems={'crm': {}}).address}/#/import")
    files = {
        "customers.csv": "site,desk,name\nN,1,Ada\nS,1,Ada\n",
        "orders.csv": "id,a,b,total\n1,S,1,5\n2,N,1,x\n3,N,1,7\n",
    }
    choose(page, tmp_path, files)
    expect(region(page, "Next step")).to_contain_text("Choose the system")
    page.get_by_label("System that the files come from").select_option("crm")
    for field, name, parts in (("Key", "customers", ("desk", "site")), ("IDCustomer", "orders", ("a", "b"))):
        page.get_by_label(f"{field} of {name}", exact=True).select_option("Several columns…")
        for part in parts:
            region(page, f"{name}.csv").get_by_label(part, exact=True).check()
            expect(page.get_by_role("progressbar")).to_have_count(0)

    button(page, "Preview").click()
    row(page, "orders.csv, line 3").get_by_label("Leave out").check()
    button(page, "Check again").click()
    expect(button(page, "Import")).to_be_visible()
    row(page, "orders.csv, line 3").get_by_label("Leave out").uncheck()
    row(page, "orders.csv, line 3").get_by_label("total").fill("6")
    button(page, "Check again").click()
    button(page, "Import").click()

    expect_run(page, "Run of crm", "Succeeded")
    keys = {it["IDCustomer"]: it["GUIDCustomer"][-3:] for it in meadow.rows("Customer")}
    assert sorted((float(it["Total"]), keys[it["IDCustomer"]]) for it in meadow.rows("Order")) == [
        (5, "S-1"),
        (6, "N-1"),
        (7, "N-1"),
    ]


def test_a_cell_of_several_lines_keeps_them_and_takes_a_slash(serve, meadow, page, tmp_path):
    page.goto(f"{serve().address}/#/import")
    choose(page, tmp_path, {"customers.csv": 'id,notes,active\n1,"a\nb",maybe\n2,c,yes\n3,d,no\n4,e,no\n'})
    button(page, "Preview").click()
    notes = row(page, "customers.csv, line 2").get_by_label("notes")
    notes.press("Control+End")
    page.keyboard.type("/c")
    expect(notes).to_have_value("a\nb/c")
