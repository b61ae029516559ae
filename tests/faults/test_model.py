"""Seeded random use, compared with a model after each step. A failure prints the steps that led to it."""

import pytest

from tests.faults.feed_model import FeedModel
from tests.faults.feed_user import SYSTEMS, FeedUser
from tests.faults.model import DELETE_FRACTION, Model
from tests.faults.user import User

pytestmark = pytest.mark.slow

STEPS = {
    "post": 18,
    "delete": 4,
    "discard": 1,
    "run": 2,
    "consent": 1,
    "dry_run": 1,
    "fault": 2,
    "interrupt": 4,
    "drift": 1,
    "repair": 1,
    "revert": 2,
}
FEED_STEPS = STEPS | {
    "post": 10,
    "delete": 2,
    "discard": 2,
    "run": 3,
    "interrupt": 2,
    "snapshot": 3,
    "post_version": 12,
    "post_list": 8,
    "post_tier": 3,
    "bill": 4,
    "billing_snapshot": 1,
}
OUTCOMES = {"created", "updated", "deleted", "waiting", "failed"}
MEADOW = {"Concurrency": 1, "SettleTime": 50}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_meadow_holds_what_the_model_says_after_every_step(serve, lab, proxy, either_database, seed):
    guarded = {"default": {"Entities": {"Customer": {"MaxDeleteFraction": DELETE_FRACTION}}}}
    user = User(serve(Systems=guarded, Meadow=MEADOW), lab, proxy, Model(), seed)

    user.take_steps(STEPS, 260)

    assert (+user.seen).keys() >= {*OUTCOMES, "faults", "holds", "cancels", "discards in a run", "repairs", "reverts"}


@pytest.mark.parametrize(("database_kind", "seed"), [("sqlite", 1), ("postgresql", 2)])
def test_the_model_also_holds_with_snapshots_versions_lists_and_shared_rows(serve, lab, proxy, either_database, seed):
    user = FeedUser(serve(Systems=SYSTEMS, Meadow=MEADOW), lab, proxy, FeedModel(), seed)

    user.take_steps(FEED_STEPS, 260)

    of_snapshots = {"removed by a snapshot", "held by a snapshot", "spared by a snapshot"}
    of_versions = {"stale versions", "removed by a list", "stale lines"}
    of_billing = {"billing updated", "billing waiting"}
    assert (+user.seen).keys() >= {*OUTCOMES, "faults", "repairs", "reverts", *of_snapshots, *of_versions, *of_billing}
