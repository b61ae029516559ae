import pytest

from app.jobs.schedule import AutoRun, Backlog, run_due
from app.store.runs.runs import Run, RunRequest

EVERY_10 = AutoRun(IntervalSeconds=10)
NEW_ONLY = RunRequest(retry_failed=False, retry_waiting=False)
ONE_PENDING = Backlog(pending=1, failed=0, ready_since=0, stuck_since=None)


def ended(state="succeeded", at=0, request=NEW_ONLY, cancelled=False):
    return Run("id", "default", request, state, [], cancelled, None, at, at, at)


def test_the_interval_counts_from_the_oldest_pending_record():
    assert [run_due(EVERY_10, ONE_PENDING, [], at) for at in (9.9, 10)] == [None, NEW_ONLY]


def test_enough_records_do_not_wait_for_the_interval():
    auto_run = AutoRun(IntervalSeconds=10, PendingRecords=3)
    assert [run_due(auto_run, Backlog(pending, 0, 0, None), [], 1) for pending in (2, 3)] == [None, NEW_ONLY]


def test_a_cancel_pauses_until_someone_starts_a_run():
    cancelled = ended("cancelled", cancelled=True)
    assert run_due(EVERY_10, ONE_PENDING, [cancelled], 10_000) is None
    assert run_due(EVERY_10, ONE_PENDING, [ended(), cancelled], 10_000) == NEW_ONLY


@pytest.mark.parametrize(("failures", "seconds"), [(1, 10), (2, 20), (3, 40), (15, 900)])
def test_each_failed_run_doubles_the_pause_up_to_a_limit(failures, seconds):
    recent = [ended("failed", at=100)] * failures
    assert [run_due(EVERY_10, ONE_PENDING, recent, 100 + at) for at in (seconds - 0.1, seconds)] == [None, NEW_ONLY]


def test_stuck_records_are_retried_a_quarter_of_an_hour_after_their_last_try():
    stuck = Backlog(0, 0, None, stuck_since=100)
    assert [run_due(EVERY_10, stuck, [ended(at=500)], at) for at in (999, 1000)] == [None, RunRequest()]


def test_a_busy_system_retries_failed_records_every_twentieth_run_but_not_waiting_ones():
    due = [
        run_due(EVERY_10, Backlog(0, failed, None, 0), [ended()] * runs, 1)
        for failed, runs in ((1, 19), (1, 20), (0, 20))
    ]
    assert due == [None, RunRequest(retry_waiting=False), None]
