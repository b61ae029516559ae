"""Compares a run's counts with its history and its problems, which are stored apart from those counters.

The service derives `total` and `remaining` from the other counts, so their sum alone would prove nothing.
"""

import re
from collections import Counter

WRITES = ("created", "updated", "deleted")
MOST_RECORDS = 5000  # Reading a larger run back would take seconds.


def check_counts(bridge, run):
    """The run must have ended. A clone stores nothing for each row, so its own tests compare the tables."""
    if run["kind"] == "clone" or run["counts"]["total"] > MOST_RECORDS:
        return
    changes_meadow = not run["dry_run"] and (run["kind"] != "reconcile" or run["request"]["repair"])
    problems = bridge.problems(run)
    writes = bridge.items(f"/v1/runs/{run['id']}/records") if changes_meadow else []
    counted = {step["entity"]: step["counts"] for step in run["entities"]}
    assert {write["entity"] for write in writes} <= counted.keys(), "The run wrote to an entity that it did not count."
    for entity, counts in counted.items():
        its_problems = [problem for problem in problems if problem["entity"] == entity]
        its_writes = [write for write in writes if write["entity"] == entity]
        _check_undelivered(entity, counts, its_problems)
        if changes_meadow:
            # A revert counts a row as failed if it could put back only some of its values.
            partly = {problem["key"] for problem in its_problems if problem["outcome"] == "failed"}
            whole = [write for write in its_writes if run["kind"] != "revert" or write["key"] not in partly]
            _check_written(bridge, run["system"], entity, counts, whole)


def _check_undelivered(entity, counts, problems):
    keys, unnamed = {"failed": set(), "waiting": set()}, Counter()
    for problem in problems:
        # A reconcile's differences are errors without an outcome.
        outcome = problem["outcome"] or ("failed" if problem["severity"] == "error" else None)
        if problem["key"] is None and problem["code"] in ("still_waiting", "not_kept"):
            # One such problem stands for many records, and its detail starts with their number.
            unnamed[outcome or "waiting"] += int(re.match(r"[\d,]+", problem["detail"])[0].replace(",", ""))
        elif outcome in keys:
            keys[outcome].add(problem["key"])
    shown = {outcome: len(keys[outcome]) + unnamed[outcome] for outcome in keys}
    counted = {outcome: counts[outcome] for outcome in keys}
    assert counted == shown, f"The run counted {counted} of {entity}, and its problems show {shown}."


def _check_written(bridge, system, entity, counts, writes):
    # A key counts by its first write, though it is written again if its parent gets a new ID in the same run.
    first_outcomes = {write["key"]: write["outcome"] for write in reversed(writes)}
    shown, counted = Counter(first_outcomes.values()), Counter({outcome: counts[outcome] for outcome in WRITES})
    if counted != shown:
        keeps_none = not writes and bridge.of(system).overview(entity)["options"]["HistoryDays"] == 0
        assert keeps_none, f"The run counted {dict(+counted)} of {entity}, and its history shows {dict(shown)}."
