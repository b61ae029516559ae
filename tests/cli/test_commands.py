import json
import re
import subprocess
import sys
import zipfile

import pytest

from tests.lab import meadow as real
from tests.lab.bridge import ROOT, command

pytestmark = pytest.mark.slow

SPLIT = {
    "MultipleGUIDUniqueness": True,
    "Solvers": ['NewRecordsGUIDUniqueness = STRINGGETSEGMENTS(IncomingRecord.authors,",")'],
}
AUTHOR = "Author_{~PascalCaseIdentifier:Record._GUIDUniqueness~}"
FILES = {
    "books.csv": 'id,title,authors\n1,"Say ""Hi""","Ann Lee, 山田"\n2,Two,Иван\n',
    "join.json": {
        "Entity": "BookAuthorJoin",
        "GUIDTemplate": "J{~D:Record.id~}" + AUTHOR,
        "Mappings": {"GUIDBook": "Book_{~D:Record.id~}", "GUIDAuthor": AUTHOR},
        **SPLIT,
    },
    "book.json": {
        "Entity": "Book",
        "GUIDTemplate": "Book_{~D:Record.id~}",
        "Mappings": {"Title": "{~D:Record.title~}"},
    },
    "author.json": {
        "Entity": "Author",
        "GUIDTemplate": AUTHOR,
        "Mappings": {"Name": "{~D:Record._GUIDUniqueness~}"},
        **SPLIT,
    },
}
BOOKS = ["books.csv", "--mapping", "join.json", "--mapping", "book.json", "--mapping", "author.json"]


@pytest.fixture
def cli(tmp_path, configure):
    def run(*arguments, **files):
        for name, content in {**FILES, ".meadow.config.json": configure(), **files}.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return command(*arguments, cwd=tmp_path)

    return run


@pytest.fixture(params=["local", "server"])
def push(request, cli, serve):
    through = ["--server", serve().address] if request.param == "server" else []
    return lambda *arguments, **files: cli("push", *through, *arguments, **files)


def totals(result):
    names, *_, last = (line.split()[1:] for line in result.stdout.splitlines() if re.match(r"entity |\w+ +\d+ ", line))
    return {name: int(count) for name, count in zip(names, last, strict=True) if count != "0"}


def test_a_push_is_rehearsed_then_linked_then_skipped(push, meadow, proxy):
    assert totals(push(*BOOKS, "--dry-run")) == {"total": 7, "created": 4, "waiting": 3}
    allowing = [*BOOKS, "--allow", "guid_collapse"]
    rehearsed = push(*allowing, "--dry-run")
    assert (rehearsed.returncode, totals(rehearsed), proxy.writes) == (0, {"total": 7, "created": 7}, [])
    assert totals(push("other.csv", "-e", "Book", **{"other.csv": "guidbook,Title\n007,Other\n"})) == {
        "total": 1,
        "created": 1,
    }

    first = push(*allowing)

    assert (first.returncode, totals(first)) == (0, {"total": 7, "created": 7})
    assert '"Author_"' in first.stderr
    books, authors = (
        {row[f"ID{entity}"]: row[f"GUID{entity}"].rpartition("-")[2] for row in meadow.rows(entity)}
        for entity in ("Book", "Author")
    )
    assert sorted((books[row["IDBook"]], authors[row["IDAuthor"]]) for row in meadow.rows("BookAuthorJoin")) == [
        ("Book_1", "Author_"),
        ("Book_1", "Author_AnnLee"),
        ("Book_2", "Author_"),
    ]
    assert "007" in books.values()
    writes = len(proxy.writes)
    assert (totals(push(*allowing)), len(proxy.writes)) == ({"total": 7, "unchanged": 7}, writes)


def test_a_push_fails_unless_everything_arrived(push, meadow):
    files = {"in.csv": "GUIDBook,PublicationYear\n1,2000\n,2001\n3,[bold]n/a\n"}

    refused = push("in.csv", "-e", "Book", **files)

    assert (refused.returncode, meadow.rows("Book")) == (1, [])
    assert "in.csv, line 3" in refused.stderr
    partial = push("in.csv", "-e", "Book", "--partial", **files)
    assert (partial.returncode, totals(partial)) == (1, {"total": 2, "created": 1, "failed": 1})
    assert "[bold]n/a" in partial.stdout


def test_after_the_original_has_loaded_a_comprehension_our_push_creates_nothing(cli, lab, tmp_path):
    assert cli("transform", "books.csv", "-m", "book.json", "-m", "author.json", "-o", "parents.json").returncode == 0
    comprehension = json.loads(cli("transform", "books.csv", "-m", "join.json", "-i", "parents.json").stdout)
    long_key = "Book_" + "9" * 25
    comprehension["Book"][long_key] = {"GUIDBook": long_key}
    (tmp_path / "all.json").write_text(json.dumps(comprehension))
    original = ["node", "original.js", lab.url, tmp_path / "all.json", "--as-push"]
    subprocess.run(original, cwd=real.installed(), check=True, capture_output=True)
    guids = {row["GUIDBook"] for row in lab.rows("Book")}
    assert guids == {"INTG-DEF-B-Book_1", "INTG-DEF-B-Book_2", f"INTG-D{long_key}"}

    result = cli("push", "all.json", "--original-guids", "--allow-guid-truncation")

    assert (result.returncode, totals(result)) == (0, {"total": 8, "updated": 8})
    assert [len(lab.rows(entity)) for entity in ("Book", "Author", "BookAuthorJoin")] == [3, 2, 3]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["serve", "--host", "0.0.0.0"], "BRIDGE_API_KEYS"),
        (["worker"], "needs PostgreSQL"),
        (["push", "absent.csv"], "absent.csv: No such file"),
        (["push", "books.csv", "--system", "absent"], "no system absent"),
        (["transform", "books.csv", "-m", "books.csv"], "books.csv"),
    ],
)
def test_a_command_that_cannot_go_on_says_why(cli, arguments, said):
    result = cli(*arguments)
    assert result.returncode != 0
    assert said in result.stderr
    assert "Traceback" not in result.stderr


def test_sqlite_refuses_a_second_process(cli, serve):
    serve()
    assert "Another process is using" in cli("migrate").stderr


def test_the_demo_runs_from_the_wheel_alone(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")

    result = command("demo", "--exit", cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))

    assert (result.returncode, totals(result)) == (0, {"total": 8, "created": 7, "deleted": 1})
    assert all(word in result.stdout for word in ("sandbox", "succeeded", "truncated", "curl ", "Status page"))
    assert list((tmp_path / "site/app/dashboard").rglob("*.js"))
