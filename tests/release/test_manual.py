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
from app.records.limits import Limits
from app.settings import Settings
from tests.ingest.events.senders import recipe
from tests.lab.bridge import COMMAND, ROOT, environment
from tests.lab.causes import leave_three_causes
from tests.lab.typed_rows import live, type_in

PAGES = {path.stem: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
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
def test_each_json_example_is_taken_for_what_it_is(block, serve, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "hubspot_hook.py").write_text(recipe("HubSpot contacts", "python"))
    for name in re.findall(r"\$\{(\w+)\}", block):
        monkeypatch.setenv(name, "c2VjcmV0")
    document = json.loads(block)

    if "Entity" in document:
        assert compile_mapping(document).entity == document["Entity"]
    elif "GUIDOrder" in document:
        assert serve().post("Order", document)["accepted"] == 1
    elif "Pet" in document:
        assert serve().http.post("/v1/systems/default/comprehensions", json=document).json()["accepted"] == 1
    elif "timestamp" in document:  # It is a notification, which has a run as the API shows it.
        assert document["data"].keys() - {"causes", "url", "detail"} <= serve().run().keys()
    else:
        if "billing" in document.get("Systems", ()):
            document["Systems"]["crm"] = {}
        assert len(Settings.model_validate(document).model_fields_set) == len(document)


def test_the_routes_and_settings_that_the_tables_name_exist(serve):
    paths = serve().get("/openapi.json")["paths"]
    served = {(method.upper(), re.sub(r"\{\w+\}", "{}", path)) for path in paths for method in paths[path]}
    for method, path in re.findall(r"`(GET|POST|PUT|DELETE) ((?:S|E|/v1)/[^`?]*)", PAGES["api"]):
        whole = re.sub("^S", "/v1/systems/{}", re.sub("^E", "S/entities/{}", re.sub(r"\{\w+\}", "{}", path)))
        assert (method, whole) in served

    meadow = Settings.model_fields["meadow"].annotation
    for heading, model in [
        ("The service", Settings),
        ("Adapter options", Settings),
        ("Meadow", meadow),
        ("Limits", Limits),
    ]:
        names = {name for name in names_in_table("configuration", f"## {heading}") if name[0].isupper()}
        assert names and names <= {field.alias for field in model.model_fields.values()}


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
    "export.csv": "sku,title,price,group\npot,Pot,3,\n",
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
@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page) and page != "operations"])
def test_the_commands_of_each_page_succeed(page, launch, lab, tmp_path):
    folder, nightly = tmp_path / "work", recipe("A nightly CSV export")
    clone = {"Destination": {"URL": f"sqlite:///{tmp_path}/clone.db"}, "Sync": {"SyncEntityList": ["Author", "Book"]}}
    bridge = launch(Systems={"crm": {}}, **clone).api
    folder.mkdir()
    config = {"Meadow": {"ServerURL": lab.url}, "ExtraFields": ["Customer No"], **nightly, **clone}
    for name, content in {**FILES, ".meadow.config.json": config}.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    (folder / "run").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    (folder / "run").chmod(0o755)
    _save_workbook(folder / "customers.xlsx")
    type_in(lab, "Customer", *({"Name": "typed"} for _ in range(17)))
    run = bridge.deliver("Customer", {"GUIDCustomer": "CRM-42", "Name": "Ada"})
    if page == "command-line-and-python":
        leave_three_causes(bridge, lab)
        lab.sql("DELETE FROM Coupon")  # This mends the cause that the page retries.
    replacements = {
        "http://127.0.0.1:8000": bridge.address,
        "http://localhost:8000": bridge.address,
        "localhost:8000": bridge.address,
        "https://api.example.com/1.0/": lab.url,
        "RUN_ID": run["id"],
        "951c72a8": run["id"][-8:],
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


def _save_workbook(path):
    book = openpyxl.Workbook()
    for row in [("GUIDCustomer", "Name"), (1, "Ada")]:
        book.active.append(row)
    book.save(path)


@pytest.mark.slow
def test_the_backup_ends_while_records_arrive_and_is_whole_and_private(launch, tmp_path):
    bridge, stop = launch(DatabaseURL=f"sqlite:///{tmp_path}/meadow-bridge.db").api, threading.Event()
    bridge.post("Book", [{"GUIDBook": n, "Title": "x" * 1000} for n in range(30_000)])
    [backup] = commands_of("operations")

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
