"""A push reports its own records, whichever run took them."""

import json
import re

import pytest
from typer.testing import CliRunner

from app.cli import program, remote
from app.cli.local import Local
from app.cli.remote import Remote
from tests.lab.bridge import Bridge

pytestmark = pytest.mark.slow

PRODUCTS = f"GUIDProduct,Name,Price\nsame,Same,1\nlong,{'x' * 40},1\nbad,Bad,cheap\nnew,New,2\n"


def counts_in(output):
    names, values = (re.search(rf"^{start} +(.*)", output, re.MULTILINE)[1].split() for start in ("entity", "Product"))
    return {name: int(value) for name, value in zip(names, values, strict=True) if value != "0"}


@pytest.mark.parametrize("way", ["a server", "a server, in parts", "a shared database"])
def test_an_automatic_run_takes_them_with_another_senders(
    serve, configure, request, meadow, tmp_path, monkeypatch, way
):
    database = {"DatabaseURL": request.getfixturevalue("postgres").new_database()} if "database" in way else {}
    bridge = serve(AutoRun={"IntervalSeconds": 0}, **database)
    bridge.deliver("Product", {"GUIDProduct": "same", "Name": "Same", "Price": "1"})
    (tmp_path / "products.csv").write_text(PRODUCTS)
    (tmp_path / ".meadow.config.json").write_text(json.dumps(configure(**database)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(remote, "_MOST_RECORDS", 2 if "parts" in way else 100)
    target = Local if database else Remote
    start_own_run = target.run

    async def after_other_runs(self, run_request):
        Bridge(bridge.address).deliver("Product", {"GUIDProduct": "theirs", "Name": "y" * 40})
        return await start_own_run(self, run_request)

    monkeypatch.setattr(target, "run", after_other_runs)

    done = CliRunner().invoke(
        program, ["push", "products.csv", "-e", "Product", *([] if database else ["--server", bridge.address])]
    )

    assert (done.exit_code, counts_in(done.stdout)) == (1, {"total": 4, "created": 2, "unchanged": 1, "failed": 1})
    assert re.findall(r"Product (\w+) \((\d+)\): key (\w+)", done.stdout) == [
        ("truncated", "1", "long"),
        ("invalid_value", "1", "bad"),
    ]
