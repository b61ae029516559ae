import json
import os
import subprocess
import venv
from pathlib import Path

import pytest
from filelock import FileLock

from tests.lab.meadow import cache_folder

pytestmark = pytest.mark.slow

JOB = Path(__file__).with_name("generated_client_job.py")
REQUIREMENTS = Path(__file__).with_name("generator-requirements.txt")


@pytest.fixture
def programs():
    """The generator has an environment of its own, since it holds httpx to an older release than ours."""
    folder = cache_folder([REQUIREMENTS])
    with FileLock(folder / "lock"):
        if not (folder / "bin" / "openapi-python-client").exists():
            venv.create(folder, with_pip=True, symlinks=True)
            subprocess.run([folder / "bin" / "pip", "install", "--quiet", "--requirement", REQUIREMENTS], check=True)
    return folder / "bin"


def test_a_generated_client_does_the_main_job(serve, meadow, programs, tmp_path):
    bridge, variables = serve(), os.environ | {"PATH": str(programs), "PYTHONPATH": str(tmp_path)}
    source = ["--url", f"{bridge.address}/openapi.json", "--meta", "none", "--output-path", tmp_path / "bridge_client"]
    subprocess.run([programs / "openapi-python-client", "generate", *source], env=variables, check=True)

    job = subprocess.run([programs / "python", JOB, bridge.address], env=variables, capture_output=True, text=True)

    assert job.returncode == 0, job.stderr
    seen = json.loads(job.stdout)
    counts = seen.pop("items")
    assert seen == {
        "accepted": 2,
        "dry": True,
        "state": "partial",
        "outcome": "created",
        "answers": True,
        "discarded": 1,
    }
    assert counts == dict.fromkeys(counts, 1) | {"entities": 2, "runs": 3, "changes": 2, "events": 0}
    assert [row["IDCustomer"] for row in meadow.rows("Order")] == [row["IDCustomer"] for row in meadow.rows("Customer")]
    operations = [operation for path in bridge.get("/openapi.json")["paths"].values() for operation in path.values()]
    modules = {file.stem for file in (tmp_path / "bridge_client" / "api").glob("*/[a-z]*.py")}
    assert sorted(modules) == sorted(operation["operationId"] for operation in operations)
