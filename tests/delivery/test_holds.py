"""Where a hold shows, and what does and does not release it."""

import json
import shlex

import pytest

from tests.ingest.files.posting import upload
from tests.lab.bridge import command, counts
from tests.lab.customers import CONFIG, NO_EMAILS, SIXTY, held, night, post, stored, table

ALLOW = "meadow-bridge retry Customer --system default --allow"
REPEATED = [("1", "Ann", "a@example.com"), ("1", "Bo", "b@example.com"), ("2", "Cy", "c@example.com")]


def test_the_reply_counts_what_it_knows_to_be_held_and_children_wait(serve, meadow):
    bridge = serve(**CONFIG)
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})

    reply = post(bridge, REPEATED)
    run = bridge.run()

    assert (reply["held"], counts(run), stored(meadow)) == (1, {"created": 1, "waiting": 2}, REPEATED[2:])
    assert f"{ALLOW} repeated_key" in reply["warnings"][0]["detail"]
    assert [(record["state"], record["held"]) for record in bridge.buffer("Customer")] == [("waiting", True)]


def test_a_hold_shows_in_the_run_the_metrics_and_a_notification(serve, meadow, receiver):
    bridge = serve(**CONFIG, Notify=receiver.config())
    night(bridge, SIXTY)

    run = night(bridge, NO_EMAILS)

    (group,) = bridge.items(f"/v1/runs/{run['id']}/problem-groups")
    assert (group["is_held"], group["count"], len(group["examples"])) == (True, 60, 3)
    assert 'from "p1@example.com" to blank' in group["examples"][0]["detail"]
    assert 'code="mass_clear",entity="Customer",system="default"} 60.0' in bridge.http.get("/metrics").text
    assert receiver.awaited("held")["causes"][0]["allow"] == f"{ALLOW} mass_clear"
    night(bridge, SIXTY)
    assert receiver.awaited("recovered")


@pytest.mark.parametrize(
    ("rows", "params"),
    [
        (NO_EMAILS, {}),
        (REPEATED, {}),
        (SIXTY[:52], {"snapshot": True}),
        ([(f"{key}000", name, email) for key, name, email in SIXTY], {"snapshot": True}),
        (SIXTY[1:], {"snapshot": True}),
    ],
    ids=["mass_clear", "repeated_key", "snapshot_cut", "renumbered", "has_children"],
)
def test_a_dry_run_shows_the_holds_of_the_real_one(serve, either_database, meadow, rows, params):
    bridge = serve(**CONFIG)
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})
    night(bridge, SIXTY, snapshot=True)

    of_post = post(bridge, rows, dry_run=True, **params)
    assert bridge.buffer("Customer") == []
    post(bridge, rows, **params)
    dry, real = bridge.run(dry_run=True), bridge.run()

    assert counts(of_post["run"]) == counts(dry) == counts(real)
    assert real["counts"]["waiting"] and bridge.problems(dry) == bridge.problems(real)


def test_nothing_but_consent_for_its_code_and_entity_releases_a_hold(serve, either_database, meadow):
    bridge = serve(**CONFIG)
    bridge.post("Order", {"GUIDOrder": 1})
    night(bridge, SIXTY)
    night(bridge, NO_EMAILS)

    night(bridge, SIXTY[:55])  # The five that are left would be too few to be held.
    bridge.deliver("Customer", {"GUIDCustomer": 60, "Tier": "Gold"})
    for request in ({"force": True}, {"allow_deletes": True}, {"allow": ["mass_clear"], "entities": ["Order"]}):
        bridge.run(**request)
    bridge.repair()
    assert (held(bridge), stored(meadow)) == ({"mass_clear": 5}, SIXTY)

    assert counts(bridge.run(allow=["mass_clear"])) == {"updated": 5}
    assert stored(meadow) == [*SIXTY[:55], *NO_EMAILS[55:]]


def test_consent_with_a_post_lasts_until_its_run_and_no_longer(serve, meadow):
    bridge = serve(**CONFIG)
    night(bridge, SIXTY)

    assert counts(night(bridge, NO_EMAILS, allow="mass_clear,short_row")) == {"updated": 60}
    night(bridge, SIXTY)
    assert counts(night(bridge, NO_EMAILS)) == {"waiting": 60}


def test_standing_consent_releases_what_is_held(serve, meadow):
    night(serve(**CONFIG), REPEATED)

    run = serve(**CONFIG, Allow=["repeated_key"]).run()

    assert (counts(run), stored(meadow)) == ({"created": 1}, REPEATED[1:])


def test_an_unknown_code_is_refused_with_the_nearest(serve):
    bridge = serve(**CONFIG)

    of_run = bridge.http.post("/v1/systems/default/runs", json={"allow": ["mass_clean"]})
    of_post = upload(bridge, "Customer", "c.csv", table(SIXTY), mapping="m", allow="mass_clean")

    assert [(reply.status_code, "mass_clear?" in reply.text) for reply in (of_run, of_post)] == [(422, True)] * 2


def test_a_key_that_two_parts_of_a_snapshot_give_differently_is_held(serve, meadow):
    bridge = serve(**CONFIG)
    snapshot = bridge.http.post(f"{bridge.entity('Customer')}/snapshots").json()["id"]

    for row in REPEATED:
        post(bridge, [row], snapshot=snapshot)
    bridge.run()

    assert (held(bridge), stored(meadow)) == ({"repeated_key": 1}, REPEATED[2:])


def test_a_hold_survives_a_kill_and_the_command_that_it_shows_releases_it(launch, either_database, meadow, tmp_path):
    service = launch(**CONFIG)
    night(service.api, SIXTY)
    (tmp_path / "c.csv").write_text(table(NO_EMAILS))
    (tmp_path / "m.json").write_text(json.dumps(CONFIG["Mappings"]["m"]))

    def cli(*arguments):
        return command(*arguments, "--server", service.api.address, cwd=tmp_path, COLUMNS="300")

    pushed = cli("push", "c.csv", "--mapping", "m.json")
    service.kill()
    service.start_after_lease()
    assert (pushed.returncode, counts(service.api.run()), stored(meadow)) == (1, {"waiting": 60}, SIXTY)
    for shown in (pushed, cli("status"), cli("problems")):
        assert (
            f"{ALLOW} mass_clear --server {service.api.address}" in shown.stdout
            and '"p3@example.com" to blank' in shown.stdout
        )

    assert cli(*shlex.split(ALLOW)[1:], "mass_clear", "--yes").returncode == 0
    assert stored(meadow) == NO_EMAILS


@pytest.mark.parametrize(
    "rows",
    [
        NO_EMAILS,
        [(key, name, SIXTY[at - 1][2]) for at, (key, name, _) in enumerate(SIXTY)],
        [(f"{key}000", name, email) for key, name, email in SIXTY],
    ],
    ids=["mass_clear", "doubtful_change", "renumbered"],
)
def test_a_bad_file_stays_held_when_it_comes_again_in_parts_with_runs_between(serve, meadow, rows):
    bridge = serve(**CONFIG)
    night(bridge, SIXTY)
    night(bridge, rows)

    for start in range(0, 60, 10):
        post(bridge, rows[start : start + 10])
        bridge.run(retry_failed=False, retry_waiting=False)

    assert (sum(held(bridge).values()), stored(meadow)) == (60, SIXTY)


def test_what_a_sound_post_adds_to_a_held_record_is_written_with_the_next_good_row(serve, meadow):
    bridge = serve(**CONFIG)
    night(bridge, REPEATED)
    bridge.deliver("Customer", {"GUIDCustomer": 1, "Tier": "Gold"})
    assert held(bridge) == {"repeated_key": 1}

    night(bridge, REPEATED[:1])

    assert ("Ann", "Gold") in [(row["Name"], row["Tier"]) for row in meadow.rows("Customer")]


def test_another_table_without_the_doubtful_column_releases_nothing(serve, meadow):
    bridge = serve(**CONFIG)
    night(bridge, SIXTY)
    night(bridge, NO_EMAILS)

    upload(bridge, "Customer", "names.csv", table([row[:2] for row in SIXTY], "GUIDCustomer,Name"))

    assert (counts(bridge.run()), held(bridge)) == ({"waiting": 60}, {"mass_clear": 60})


def test_a_key_has_one_doubt_of_each_cause_however_many_rows_give_it(serve):
    bridge = serve(Mappings={"m": CONFIG["Mappings"]["m"] | {"GUIDTemplate": "C_{~D:Record.id~}"}})

    bridge.post("Customer", [{"id": "", "email": "e"}, *({"id": "", "name": n} for n in range(50))], mapping="m")

    assert [warning["code"] for warning in bridge.buffer("Customer")[0]["warnings"]] == ["empty_key"]
