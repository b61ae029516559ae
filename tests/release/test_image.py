"""The image, built and run with no Docker engine and no registry. A Debian with Python stands in for its base."""

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.lab.bridge import ROOT, Bridge, counts
from tests.lab.processes import free_port, spawn

pytestmark = pytest.mark.slow

BASE_PACKAGES = "python3,python3-venv,python-is-python3,passwd,ca-certificates"
PIP_SETTINGS = ("index-url", "trusted-host", "proxy")
CERTIFICATES = "/etc/ssl/certs"


def require(*programs):
    if absent := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"this needs {', '.join(absent)}")


class Buildah:
    def __init__(self, folder):
        self.command = ["buildah", "--storage-driver=vfs", f"--root={folder}/images", f"--runroot={folder}/run"]
        self.variables = os.environ | {"BUILDAH_ISOLATION": "chroot", "BUILDAH_FORMAT": "docker"}

    def __call__(self, *arguments):
        done = subprocess.run([*self.command, *map(str, arguments)], env=self.variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout.strip()


def pip_configuration():
    """The host's way to its package index, without the local folders that it may name."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    pairs = (line.partition(".")[2].split("=", 1) for line in listed.splitlines())
    lines = [f"{name} = {ast.literal_eval(value)}" for name, value in pairs if name in PIP_SETTINGS]
    return "\n".join(["[global]", f"cert = {CERTIFICATES}/ca-certificates.crt", *lines])


@pytest.fixture
def buildah(tmp_path):
    """With the image built, as `bridge`."""
    require("buildah", "mmdebstrap")
    if os.geteuid():
        pytest.skip("building the image needs root")
    buildah, base = Buildah(tmp_path), tmp_path / "base.tar"
    [tag] = set(re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
    subprocess.run(
        ["mmdebstrap", "--quiet", "--variant=essential", f"--include={BASE_PACKAGES}", "bookworm", base], check=True
    )
    container = buildah("from", "scratch")
    buildah("add", container, base, "/")
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    buildah("commit", "--rm", container, f"docker.io/library/{tag}")
    (tmp_path / "pip.conf").write_text(pip_configuration())
    mounts = [f"--volume={tmp_path}/pip.conf:/etc/pip.conf:ro", f"--volume={CERTIFICATES}:{CERTIFICATES}:ro"]
    buildah("build", "--pull-never", "--network=host", *mounts, "--tag=bridge", ROOT)
    yield buildah
    shutil.rmtree(tmp_path / "images")


@pytest.mark.timeout(1200)
def test_the_image_does_the_main_job_as_its_own_user(buildah, lab):
    image, port = json.loads(buildah("inspect", "--type=image", "bridge"))["Docker"]["config"], free_port()
    settings = {"PORT": port, "HOST": "127.0.0.1", "MEADOW_URL": lab.url, "API_KEYS": '[{"key": "k", "role": "admin"}]'}
    container = buildah("from", "--pull-never", "bridge")
    run = [
        "run",
        "--network=host",
        *(f"--env=BRIDGE_{name}={value}" for name, value in settings.items()),
    ]

    with ExitStack() as stack:
        command = [*buildah.command, *run, container, "--", *image["Entrypoint"], *image["Cmd"]]
        process = spawn(stack, command, port, env=buildah.variables, stdin=subprocess.DEVNULL, start_new_session=True)
        stack.callback(os.killpg, process.pid, signal.SIGTERM)
        bridge = Bridge(f"http://127.0.0.1:{port}", headers={"Authorization": "Bearer k"})
        bridge.post("Order", {"GUIDOrder": 100, "GUIDCustomer": "CRM-42", "Total": 99.99})
        delivered = bridge.deliver("Customer", {"GUIDCustomer": "CRM-42", "Name": "Ada"})
        pages = [bridge.http.get(path).status_code for path in ("/", "/static/main.js", "/docs/static/swagger-ui.css")]
        _, *health_check = image["Healthcheck"]["Test"]
        with_proxy = [f"--env={name}=http://127.0.0.1:{free_port()}" for name in ("HTTP_PROXY", "http_proxy")]
        buildah(*run, *with_proxy, "--env=no_proxy=", "--env=NO_PROXY=", container, "--", *health_check)

    assert (counts(delivered), pages) == ({"created": 2}, [200] * 3)
    assert [row["IDCustomer"] for row in lab.rows("Order")] == [row["IDCustomer"] for row in lab.rows("Customer")]
    assert buildah(*run, container, "--", "stat", "--format=%u", "/data/meadow-bridge.db") == image["User"] != "0"


def test_the_compose_file_is_valid_and_asks_for_its_secrets(tmp_path):
    require("docker-compose")
    (tmp_path / "empty.env").touch()

    def lint(**variables):
        command = ["docker-compose", "--env-file", tmp_path / "empty.env", "--profile", "lab", "config", "--quiet"]
        return subprocess.run(
            command, cwd=ROOT, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True
        )

    assert lint(POSTGRES_PASSWORD="a", BRIDGE_API_KEYS="[]").returncode == 0
    assert "choose a password" in lint(BRIDGE_API_KEYS="[]").stderr
