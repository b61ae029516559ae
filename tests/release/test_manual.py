"""What the manual shows keeps working: its examples are run, and its names are looked up."""

import json
import re
import shlex
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from textwrap import dedent

import openpyxl
import pytest

import app
from app.mapping.cascade import compile_mapping
from app.settings import Settings
from tests.ingest.events.senders import recipe, table
from tests.lab.bridge import COMMAND, ROOT, environment
from tests.lab.causes import leave_three_causes
from tests.lab.typed_rows import live, type_in
from tests.release.manual_tables import TABLES, docstrings, with_tables

FILES_OF_PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = {path.stem: path.read_text() for path in FILES_OF_PAGES}
# Other tests run these, or nothing here can: they need Docker, serve for ever, or are the lines of a .env file.
NOT_RUN = re.compile(r"docker |\./run (demo|test)|.*\./run serve|tap-shop|POSTGRES_PASSWORD=|BRIDGE_\w+=")


def examples(page, language):
    return [dedent(block) for block in re.findall(rf"```{language}\n(.*?) *```", PAGES[page], re.DOTALL)]


def in_all_pages(language):
    return [pytest.param(block, id=f"{page}-{n}") for page in PAGES for n, block in enumerate(examples(page, language))]


def names_in_table(page, heading):
    """What stands in backquotes in the first column of the tables under that heading."""
    section = PAGES[page].split(f"\n{heading}\n")[1].split("\n#")[0]
    return re.findall("`([^`]+)`", " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE)))


@pytest.mark.parametrize("block", in_all_pages("json"))
def test_each_json_example_is_taken_for_what_it_is(block, serve, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", block):
        monkeypatch.setenv(name, name)
    document = json.loads(block)

    if "Entity" in document:
        assert compile_mapping(document).entity == document["Entity"]
    elif "GUIDOrder" in document:
        assert serve().post("Order", document)["accepted"] == 1
    elif "Pet" in document:
        assert serve().http.post("/v1/systems/default/comprehensions", json=document).json()["accepted"] == 1
    else:
        if "billing" in document.get("Systems", ()):
            document["Systems"]["crm"] = {}
        assert len(Settings.model_validate(document).model_fields_set) == len(document)


def test_the_api_page_names_each_route_and_no_other(serve):
    paths = serve().get("/openapi.json")["paths"]
    served = {(method.upper(), re.sub(r"\{\w+\}", "{}", path)) for path in paths for method in paths[path]}
    named = {
        (method, re.sub("^S", "/v1/systems/{}", re.sub("^E", "S/entities/{}", re.sub(r"\{\w+\}", "{}", path))))
        for method, path in re.findall(r"`(GET|POST|PUT|DELETE) (S?E?/[^`?]*)", PAGES["api"])
    }
    assert named == served


def test_the_tables_are_those_of_the_code_and_lack_no_option():
    assert [page for page, text in PAGES.items() if with_tables(text) != text] == [], "Run ./run docs."
    classes = [owner for name, (owners, _) in TABLES.items() for owner in owners if name != "SyncOptions"]
    assert [name for owner in classes for name, text in docstrings(owner).items() if not text] == []


def test_each_link_leads_to_a_page_and_its_heading():
    for page in (*FILES_OF_PAGES, ROOT / "CHANGELOG.md"):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else ()
            assert not anchor or anchor in [it.lower().replace(" ", "-") for it in headings], (page.name, path, anchor)


PROGRAM_CHECKS = """
async def check() -> None:
    async with open_bridge() as bridge:
        adapter = IntegrationAdapter(bridge.systems["default"], "Author")
        print([name for name in {members} if not hasattr(adapter, name)])

asyncio.run(check())
"""


@pytest.mark.slow
def test_the_program_delivers_its_record_and_finds_every_member_that_is_listed(meadow, tmp_path):
    [program] = examples("command-line-and-python", "python")
    members = [
        re.match(r"(await )?(\w+)", name)[2]
        for name in names_in_table("command-line-and-python", "## IntegrationAdapter")
    ]
    variables = environment(BRIDGE_MEADOW_URL=meadow.url)

    printed = subprocess.check_output(
        [sys.executable, "-c", program + PROGRAM_CHECKS.format(members=members)], cwd=tmp_path, env=variables, text=True
    )

    assert (printed.split()[0], printed.split()[-1], len(members) > 10) == ("succeeded", "[]", True)
    assert live(meadow, "Name", entity="Author") == [("Ada Example",)]
    assert all(re.search(rf"\b{name}\b", PAGES["command-line-and-python"]) for name in app.__all__)


def test_the_hook_sets_its_column_under_strict(serve, meadow, tmp_path, monkeypatch):
    [source] = examples("configuration", "python")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "hooks", raising=False)
    (tmp_path / "hooks.py").write_text(source)
    settings = json.loads("{" + source.splitlines()[0].partition(", with ")[2].replace(" and ", ", ") + "}")

    serve(Strict=True, **settings).deliver("Customer", {"GUIDCustomer": 1, "Status": "VIP"})

    assert live(meadow, "Tier") == [("Premium",)]


def mapping(entity, key, **columns):
    fields = {name: f"{{~D:Record.{column}~}}" for name, column in columns.items()}
    return {"Entity": entity, "GUIDTemplate": f"{{~D:Record.{key}~}}", "Mappings": fields}


FILES = {
    "customers.csv": "GUIDCustomer,Customer No,Name,Email\n" + "".join(f"{n},{n},N,{n}@x\n" for n in range(1200)),
    "orders.csv": "Order No,Customer No,Total\n1,1,5\n",
    "books.csv": "id,title\n1,One\n",
    "export.csv": 'sku,title,price,group\npot,Pot,"3,50",\n',
    "comprehension.json": {"Book": {"Book_9": {"Title": "Nine"}}},
    "book.json": mapping("Book", "id", Title="title"),
    "author.json": mapping("Author", "id", Name="title"),
    "customer.json": mapping("Customer", "Customer No", Name="Name"),
    "order.json": mapping("Order", "Order No", Total="Total"),
    "order-line.json": mapping("OrderLine", "Order No", GUIDOrder="Order No"),
    "product.json": json.loads(examples("files-and-mappings", "json")[0]),
}


def commands_of(page):
    return [line for block in examples(page, "sh") for line in block.splitlines() if not NOT_RUN.match(line)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_of(page) and page not in ("production", "tutorial")]
)
def test_the_commands_of_each_page_succeed(page, launch, lab, tmp_path):
    folder, nightly = tmp_path / "work", recipe("Load a nightly export")
    clone = {"Destination": {"URL": f"sqlite:///{tmp_path}/clone.db"}, "Sync": {"SyncEntityList": ["Author", "Book"]}}
    systems = json.loads(examples(page, "json")[0])["Systems"] if page == "webhook-feed" else {"crm": {}}
    bridge = launch(variables={"CRM_TOKEN": "token"}, Systems=systems, **clone).api
    folder.mkdir()
    config = {**nightly, **clone, "Meadow": {"ServerURL": lab.url}, "ExtraFields": ["Customer No"]}
    if page == "migration":
        del config["Mappings"]
    for name, content in {**FILES, ".meadow.config.json": config}.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    (folder / "run").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    (folder / "run").chmod(0o755)
    _save_workbook(folder / "customers.xlsx")
    with closing(sqlite3.connect(folder / "shop.sqlite")) as shop:
        shop.executescript("CREATE TABLE clients (id INT, name TEXT); INSERT INTO clients VALUES (1, 'Bob')")
    type_in(lab, "Customer", *({"Name": "typed"} for _ in range(17)))
    run = bridge.deliver("Customer", {"GUIDCustomer": "CRM-42", "Name": "Ada"})
    if page == "bad-night":
        leave_three_causes(bridge, lab)
        lab.sql("DELETE FROM Coupon")  # This mends the cause that the page retries.
    replacements = {
        "http://127.0.0.1:8000": bridge.address,
        "http://localhost:8000": bridge.address,
        "localhost:8000": bridge.address,
        "https://api.example.com/1.0/": lab.url,
        "http://localhost:8086/1.0/": lab.url,
        "RUN_ID": run["id"],
        "$CRM_TOKEN": "token",
        "…": "key",
    }
    script = "\n".join(commands_of(page))
    for shown, real in replacements.items():
        script = script.replace(shown, real)
    start = f"""
        meadow-bridge() {{ echo y | ./run "$@"; }}
        curl() {{ command curl --http2 --silent --show-error --fail-with-body "$@" && ended; }}
        ended() {{ while command curl -s {bridge.address}/v1/runs | grep -qE 'queued|running'; do sleep 0.1; done; }}
    """

    done = subprocess.run(
        ["bash", "-exc", start + script], cwd=folder, env=environment(), capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-2000:]
    if page == "README":
        assert live(lab, "IDCustomer", entity="Order") == [(18,)]
    if page in ("migration", "webhook-feed"):
        assert len(lab.rows("Customer")) == 19


@pytest.mark.slow
def test_the_tutorial_ends_as_it_says(lab, tmp_path):
    script = "\n".join(commands_of("tutorial")).replace("http://localhost:8086/1.0/", lab.url)
    last_run = "$(meadow-bridge runs --json | grep -oE '[0-9a-f]{22}' | head -1)"
    start = f'meadow-bridge() {{ echo y | {shlex.join(COMMAND)} "$@"; }}\n'

    done = subprocess.run(
        ["bash", "-ec", start + script.replace("RUN_ID", last_run)],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
    )

    assert (done.returncode, b"Nothing was written." in done.stdout) == (0, True), done.stderr[-2000:]
    assert table(lab, "Customer", "Name") == {"1": ("Ada",), "2": ("Bob",)}
    assert table(lab, "Order", "IDCustomer", "Total") == {"100": ("1", 12.5), "101": ("2", 8)}


def _save_workbook(path):
    book = openpyxl.Workbook()
    for row in [("GUIDCustomer", "Name"), (1, "Ada")]:
        book.active.append(row)
    book.save(path)


@pytest.mark.slow
def test_the_backup_ends_while_records_arrive_and_is_whole_and_private(launch, tmp_path):
    bridge, stop = launch(DatabaseURL=f"sqlite:///{tmp_path}/meadow-bridge.db").api, threading.Event()
    bridge.post("Book", [{"GUIDBook": n, "Title": "x" * 1000} for n in range(30_000)])
    [backup] = commands_of("production")

    def keep_posting():
        while not stop.is_set():
            bridge.post("Author", {"GUIDAuthor": 1})

    (poster := threading.Thread(target=keep_posting)).start()
    try:
        subprocess.run(["bash", "-ec", backup], cwd=tmp_path, check=True)
    finally:
        stop.set()
        poster.join()

    with closing(sqlite3.connect(tmp_path / "backup.db")) as copy:
        assert copy.execute("SELECT count(*) >= 30000 FROM buffer").fetchall() == [(1,)]
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert (tmp_path / "backup.db").stat().st_mode & 0o777 == 0o600
