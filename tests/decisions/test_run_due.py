import pytest

from app.jobs.schedule import AutoRun, Backlog, run_due
from app.store.runs import Run, RunRequest

EVERY_10 = AutoRun(IntervalSeconds=10)
NEW_ONLY, WITH_FAILED = RunRequest(retry_failed=False), RunRequest()
ONE_PENDING = Backlog(pending=1, stuck=0, ready_since=0)


def ended(state="succeeded", at=0, request=NEW_ONLY, cancelled=False):
    return Run("id", "default", request, state, [], cancelled, None, at, at, at)


def test_the_interval_counts_from_the_oldest_pending_record():
    assert [run_due(EVERY_10, ONE_PENDING, [], at) for at in (9.9, 10)] == [None, NEW_ONLY]


def test_enough_records_do_not_wait_for_the_interval():
    auto_run = AutoRun(IntervalSeconds=10, PendingRecords=3)
    assert [run_due(auto_run, Backlog(pending, 0, 0), [], 1) for pending in (2, 3)] == [None, NEW_ONLY]


def test_a_cancel_pauses_until_someone_starts_a_run():
    cancelled = ended("cancelled", cancelled=True)
    assert run_due(EVERY_10, ONE_PENDING, [cancelled], 10_000) is None
    assert run_due(EVERY_10, ONE_PENDING, [ended(), cancelled], 10_000) == NEW_ONLY


@pytest.mark.parametrize(("failures", "seconds"), [(1, 10), (2, 20), (3, 40), (15, 900)])
def test_each_failed_run_doubles_the_pause_up_to_a_limit(failures, seconds):
    recent = [ended("failed", at=100)] * failures
    assert [run_due(EVERY_10, ONE_PENDING, recent, 100 + at) for at in (seconds - 0.1, seconds)] == [None, NEW_ONLY]


def test_stuck_records_are_retried_a_quarter_of_an_hour_after_their_last_try():
    stuck, recent = Backlog(0, 1, None), [ended(at=500), ended(at=100, request=WITH_FAILED), ended(at=0)]
    assert [run_due(EVERY_10, stuck, recent, at) for at in (999, 1000)] == [None, WITH_FAILED]


def test_a_busy_system_retries_stuck_records_every_twentieth_run():
    assert [run_due(EVERY_10, Backlog(0, 1, None), [ended()] * runs, 1) for runs in (19, 20)] == [None, WITH_FAILED]
