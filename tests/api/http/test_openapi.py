import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_no_request_that_the_document_suggests_gives_a_500(serve, sandbox, either_database, tmp_path):
    bridge = serve()
    run = bridge.deliver("Customer", [{"GUIDCustomer": 1}, {"GUIDCustomer": 2, "Active": "?"}])
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.system" = "default"\n"path.run_id" = "{run["id"]}"\n'
    )
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    options = ["--checks", checks, "--phases", "examples,coverage,fuzzing", "--max-examples", "25", "--seed", "1"]

    result = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), "run", f"{bridge.address}/openapi.json", *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stdout[-6000:]
