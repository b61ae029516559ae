from pathlib import Path

import pytest

from tests.release.interfaces import breaks, facts

RELEASES = sorted(Path(__file__).parent.glob("interfaces-*.txt"))


@pytest.fixture
def today(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return facts()


def test_all_that_a_release_offered_is_still_there(today):
    assert RELEASES
    for release in RELEASES:
        assert breaks(release.read_text(encoding="utf-8").splitlines(), today) == []


@pytest.mark.parametrize(
    "offer",
    [
        "DELETE /v1/systems/{system}/entities/{entity}/guid-map exists",
        "GET /v1/runs query parameter system exists",
        "GET /v1/runs/{run_id} 200 application/json $.counts.created exists",
        "setting $.Meadow.Concurrency defaults to 8",
        "variable BRIDGE_MEADOW_TOKEN exists",
        "command push --dry-run exists",
        "python app.adapter.IntegrationAdapter.integrate_records(force) defaults to False",
        "python app.mapping.Transform exists",
    ],
)
def test_a_lost_offer_of_each_kind_is_noticed(offer):
    released = RELEASES[0].read_text(encoding="utf-8").splitlines()
    assert breaks(released, set(released) - {offer}) == [f"gone: {offer}"]


@pytest.mark.parametrize(
    "demand",
    [
        "GET /v1/runs query parameter owner is required",
        "GET /v1/runs query parameter system is limited by maxLength 3",
        "setting $.Meadow.Region is required",
        "command push --owner is required",
        "python app.adapter.IntegrationAdapter(owner) is required",
    ],
)
def test_a_new_demand_of_each_kind_is_noticed(demand):
    released = RELEASES[0].read_text(encoding="utf-8").splitlines()
    assert breaks(released, [*released, demand]) == [f"new: {demand}"]
