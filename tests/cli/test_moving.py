"""Files and flags of meadow-integration."""

import json

import pytest

from tests.lab.bridge import command

pytestmark = pytest.mark.slow


def push(folder, *flags, **config):
    (folder / "books.json").write_text(json.dumps({"Book": {"Book_1": {"GUIDBook": "Book_1"}}}))
    (folder / ".meadow.config.json").write_text(json.dumps(config))
    return command("push", "books.json", *flags, cwd=folder)


def test_its_flag_for_the_entity_prefix_is_refused_and_its_others_are_taken(meadow, tmp_path):
    flags = ["--api_server", meadow.url, "-p", "APP"]
    source = {"ServerURL": "http://127.0.0.1:1/1.0/", "MaxRequestTimeout": 300_000, "DownloadBatchSize": 100}

    refused = push(tmp_path, *flags, "-e", "BK")
    assert (refused.returncode, meadow.rows("Book")) == (1, []) and "--entity-prefix BK" in refused.stderr
    pushed = push(tmp_path, *flags, "--entityguidprefix", "BK", Source=source, GUIDTruncationStrategy="substring")

    assert (pushed.returncode, [row["GUIDBook"] for row in meadow.rows("Book")]) == (0, ["APP-BK-Book_1"])


def test_what_is_not_supported_says_what_to_do_instead(sandbox, tmp_path):
    sessions = {"Sessions": {"api": {"Credentials": {"Password": "hush"}}}}

    warned = push(tmp_path, "-a", sandbox.url, SessionManager=sessions)
    stopped = push(tmp_path, "-a", sandbox.url, GUIDTruncationStrategy="hash")

    assert (warned.returncode, warned.stderr.count("SessionManager is not supported")) == (0, 1)
    assert "hush" not in warned.stderr
    assert stopped.returncode == 2 and "MatchFields or PUT guid-map" in stopped.stderr
