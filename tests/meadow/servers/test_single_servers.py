"""What only one kind of server or host does."""

import subprocess
import time

import pytest

from app.demo.sandbox import Sandbox
from tests.lab.bridge import counts
from tests.lab.meadow import MODEL
from tests.lab.processes import serving
from tests.lab.typed_rows import codes, live

pytestmark = pytest.mark.slow


@pytest.fixture
def serve_for(serve):
    return lambda meadow, login=None, **config: serve(Meadow={"ServerURL": meadow.url, **(login or {})}, **config)


def test_release_2_renews_a_login_and_tells_an_authorizers_refusal(start_other, serve_for):
    meadow = start_other("v2", TTL_MS=1000, DENY_UPDATE="Author")
    bridge = serve_for(meadow, {"UserID": "a-user", "Password": "a-password"})
    bridge.deliver("Author", {"GUIDAuthor": 1, "Name": "old"})
    time.sleep(1.1)  # The login's life is on the server's clock.

    run = bridge.deliver("Author", [{"GUIDAuthor": n, "Name": "new"} for n in (1, 2)])

    assert (codes(bridge, run), live(meadow, "Name", entity="Author")) == ([("1", "refused")], [("old",), ("new",)])
    assert "UNAUTHORIZED" in bridge.problems(run)[0]["detail"]


def test_release_2_echoes_a_refused_update_of_a_table_without_stamps(start_other, serve_for):
    meadow = start_other("v2")
    bridge = serve_for(meadow, RecordThresholdForBulkUpsert=0)
    bridge.deliver("BookAuthorJoin", [{"GUIDBookAuthorJoin": n, "IDBook": 1, "IDAuthor": 1} for n in (1, 2, 3)])
    records = [{"GUIDBookAuthorJoin": n, "IDBook": book, "IDAuthor": 1} for n, book in [(1, 2), (2, 2**40), (3, 2)]]

    assert counts(bridge.deliver("BookAuthorJoin", records)) == {"updated": 2, "failed": 1}

    rows = sorted(live(meadow, "GUIDBookAuthorJoin", "IDBook", entity="BookAuthorJoin"))
    assert [book for _, book in rows] == [2, 1, 2]


def test_postgresql_with_a_boolean_deleted_fails_just_the_delete_with_its_remedy(start_other, serve_for):
    meadow = start_other("postgresql")
    bridge = serve_for(meadow)
    bridge.deliver("Author", {"GUIDAuthor": 1})

    run = bridge.deliver("Author", [{"GUIDAuthor": 1, "Deleted": True}, {"GUIDAuthor": 2}])

    assert (counts(run), len(live(meadow, entity="Author"))) == ({"failed": 1, "created": 1}, 2)
    assert "SMALLINT" in bridge.problems(run)[0]["detail"]


def test_rows_of_another_tenant_are_not_taken_for_gone(start_other, serve_for):
    meadow = start_other("postgresql", INT_DELETED=1, TENANT=1)
    bridge = serve_for(meadow)
    bridge.deliver("Order", [{"GUIDOrder": n, "IDCustomer": 1 + n % 2} for n in range(4)])

    assert bridge.reconcile() == []
    run = bridge.deliver("Order", [{"GUIDOrder": 1, "Status": "paid"}, {"GUIDOrder": 3, "Deleted": True}])
    assert (counts(run), bridge.problems(run)) == ({"updated": 1, "deleted": 1}, [])
    assert codes(bridge, bridge.deliver("Order", [{"GUIDOrder": 3}, {"GUIDOrder": 4}])) == [("3", "hidden_row")]

    assert sorted(live(meadow, "Status", entity="Order")) == [("",), ("",), ("",), ("paid",)]


def test_a_delete_that_finds_its_row_missing_says_so(serve, lab):
    bridge = serve()
    bridge.deliver("Author", {"GUIDAuthor": 1})
    lab.sql("DELETE FROM Author")

    run = bridge.deliver("Author", [{"GUIDAuthor": n, "Deleted": True} for n in (1, 2)])

    assert codes(bridge, run) == [("1", "row_gone")]


def test_links_to_a_guid_column_of_integers(serve, lab):
    lab.sql("ALTER TABLE Author MODIFY GUIDAuthor INT")
    try:
        lab.sql("INSERT INTO Author (IDAuthor, GUIDAuthor) VALUES (1, 70), (2, 80)")

        run = serve().deliver("BookAuthorJoin", [{"GUIDBookAuthorJoin": n, "_GUIDAuthor": n} for n in (70, "80", 90)])

        assert counts(run) == {"created": 2, "waiting": 1}
        assert sorted(live(lab, "IDAuthor", entity="BookAuthorJoin")) == [(1,), (2,)]
    finally:
        lab.sql("ALTER TABLE Author MODIFY GUIDAuthor CHAR(128) NOT NULL DEFAULT '0xDe'")


def test_a_private_ca_is_named_as_the_cause_and_can_be_trusted(serve, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run(["openssl", *request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with serving(Sandbox(MODEL).app, ssl_keyfile=key, ssl_certfile=certificate) as address:
        meadow = {"ServerURL": f"{address.replace('http', 'https')}/sandbox/1.0/"}

        assert "SSL_CERT_FILE" in serve(Meadow=meadow).deliver("Author", {"GUIDAuthor": 1})["error"]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert counts(serve(Meadow=meadow).run()) == {"created": 1}
