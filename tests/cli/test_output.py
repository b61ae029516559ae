"""What the commands leave on a terminal and on the disk."""

import json
import os
import pty
import subprocess
from contextlib import closing, suppress

import pytest

from app.store import Database
from tests.lab.bridge import COMMAND, command, environment

pytestmark = pytest.mark.slow

ESCAPES = "\x1b]0;title\x07\x9b2J\u202e"


def on_terminal(*arguments, cwd):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, *arguments], cwd=cwd, env=environment(TERM="dumb"), stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # noqa: PTH123
        while block := terminal.read(4096):
            shown += block
    process.wait()
    return shown.decode()


def test_no_value_reaches_a_terminal_as_a_control_and_a_pipe_gets_it_exactly(serve, tmp_path):
    bridge = serve(worker=False)
    bridge.post("Customer", {"GUIDCustomer": f"é{ESCAPES}", "Name": ESCAPES})
    (tmp_path / "rows.json").write_text(json.dumps([{"id": f"é{ESCAPES}"}]))
    export = ["problems", "Customer", "--server", bridge.address, "--format"]

    for arguments in ([*export, "csv"], [*export, "ndjson"], ["transform", "rows.json"], ["push", f"é{ESCAPES}.csv"]):
        shown = on_terminal(*arguments, cwd=tmp_path)
        assert ("é\\" in shown, set(shown) & set("\x1b\x07\x9b\u202e")) == (True, set()), shown

    assert f"é{ESCAPES}" in command(*export, "csv", cwd=tmp_path).stdout


@pytest.fixture
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def test_every_file_with_records_is_for_its_owner_alone(usual_umask, launch, lab, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    service = launch(DatabaseURL=f"sqlite:///{data}/bridge.db", Destination={"URL": f"sqlite:///{data}/clone.db"})
    service.api.deliver("Author", {"GUIDAuthor": 1})
    service.api.run(kind="clone", entities=["Author"])
    (tmp_path / "rows.csv").write_text("id\n1\n")
    command("transform", "rows.csv", "--output", data / "rows.json", cwd=tmp_path)

    modes = {file.name: file.stat().st_mode & 0o777 for file in data.iterdir()}

    assert set(modes.values()) == {0o600}
    assert modes.keys() >= {"bridge.db", "bridge.db-wal", "bridge.db-shm", "clone.db", "rows.json"}


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o640, 0o640)])
def test_a_database_that_all_could_read_is_closed_to_them(tmp_path, before, after):
    files = [tmp_path / name for name in ("bridge.db", "bridge.db-wal")]
    for file in files:
        file.touch()
        file.chmod(before)

    with closing(Database(f"sqlite:///{files[0]}")):
        assert [file.stat().st_mode & 0o777 for file in files] == [after] * 2
