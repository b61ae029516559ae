"""What we would remember of a key beside its record, had the cancelled runs never been: its hash and its versions."""

from collections.abc import Collection
from itertools import pairwise

from app.records.versions import KeyVersions
from app.repair.trail import Step, Trail
from app.store.keys.guid_map import Entry
from app.store.keys.versions import NONE_KNOWN, decode_state


def earlier_hash(trail: Trail, entry: Entry, cancelled: Collection[str]) -> str | None:
    """With it, a repeat of the last record that counts is unchanged, and so leaves edits in Meadow alone."""
    steps = trail.own_steps
    hashes = [step.write.undo.hash if step.write.undo else None for step in steps]
    hashes.append(None if entry.drift else entry.hash)
    found, is_live = hashes[0], True
    for step, after in zip(steps, hashes[1:], strict=True):
        write, undo = step.write, step.write.undo
        is_live = write.change.outcome != "deleted" if write.was_sent else is_live
        stated = undo.stated if undo else None
        if write.change.run_id in cancelled or not write.was_sent or (write.reverts and not stated):
            found = None if is_live and after is None else found  # Something else has shown that the row may differ.
        else:
            found = after if stated is None else None
    return found


def earlier_versions(
    trail: Trail, cancelled: Collection[str], *, until: int | None, is_wanted: bool
) -> dict[str, tuple[KeyVersions, KeyVersions]]:
    """Give the versions as they are, and as they would be. Writes after the ID `until` do not count."""
    changes = {}
    for key, present in trail.versions.items():
        steps = [step for step in trail.own_steps if step.write.change.key == key]
        states = [decode_state(present)]
        for step in reversed(steps):
            states.insert(0, _before(step, states[0]))
        wanted = states[0]
        for step, (before, after) in zip(steps, pairwise(states), strict=True):
            change = step.write.change
            if not (change.run_id in cancelled or step.write.reverts or (until and change.id > until)):
                wanted = wanted.with_change(before, after)
        if is_wanted and not wanted.is_live:
            wanted = KeyVersions(wanted.latest, False, wanted.fields, wanted.lists)
        if wanted != states[-1]:
            changes[key] = (states[-1], wanted)
    return changes


def _before(step: Step, after: KeyVersions) -> KeyVersions:
    if undo := step.write.undo:
        return decode_state(undo.versions[0] if undo.versions else NONE_KNOWN)
    return KeyVersions() if step.write.change.outcome == "created" else after
