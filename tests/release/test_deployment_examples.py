"""The manual's examples for Kubernetes and systemd pass those systems' own checks."""

import re
import shutil
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from tests.lab.bridge import ROOT, command

pytestmark = pytest.mark.slow


def block(language):
    return re.search(
        f"```{language}\n(.*?)```", (ROOT / "docs/reference/kubernetes-and-systemd.md").read_text(), re.DOTALL
    )[1]


def test_kubernetes(tmp_path):
    deployment, service = yaml.safe_load_all(block("yaml"))
    for resource in (deployment, service):
        kubernetes_validate.validate(resource, "1.31", strict=True)
    for container in deployment["spec"]["template"]["spec"]["containers"]:
        assert command(*container["args"], "--help", cwd=tmp_path).returncode == 0


def test_systemd(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("it needs systemd-analyze")
    unit = tmp_path / "meadow-bridge@serve.service"
    unit.write_text(block("ini").replace("/opt/bridge/bin/meadow-bridge", sys.executable))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
