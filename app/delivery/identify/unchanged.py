"""A record that equals its key's last confirmed delivery is not sent again."""

from collections import Counter
from collections.abc import Iterable

from app.delivery.identify.row_warnings import other_guid
from app.delivery.model import remembering
from app.delivery.model.options import Target
from app.delivery.model.values import Marshaled, Result
from app.records.codes import Code
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.buffer import buffer
from app.store.keys.guid_map import Entry


def skip_unchanged(records: Iterable[Marshaled]) -> tuple[list[Marshaled], list[Result]]:
    changed, unchanged = [], []
    for record in records:
        entry = record.taken.entry
        if entry is None or record.hash is None or not _is_repeat(entry, record):
            changed.append(record)
            continue
        # The other warnings were given when these values were delivered.
        warnings = [problem for problem in record.warnings if problem.code == Code.MISSING_REFERENCE]
        warnings += other_guid(record.taken, entry.guid)
        if entry.repeat_digest == record.repeat_digest:
            unchanged.append(Result(record.taken, "unchanged", None, warnings))
        else:  # The same values from another text, which is the one to keep.
            respelled = remembering.after_repeat(entry, record)
            unchanged.append(Result(record.taken, "unchanged", None, warnings, respelled, record))
    return changed, unchanged


def _is_repeat(entry: Entry, record: Marshaled) -> bool:
    """The hash is cleared whenever the row may differ, which is no reason to undo another system's delete."""
    return entry.hash == record.hash or (entry.deleted_by_other and entry.repeat_digest == record.repeat_digest)


async def drop_repeats(recorder: RunRecorder, target: Target, repeat_prefix: str) -> None:
    """A shortcut past all stages: SQL removes the records whose very text was last delivered, and counts them."""
    entity, last = target.entity, target.options.high_water_mark

    def drop_some(connection: Connection, after: int) -> int:
        dropped, end = buffer.drop_repeats(connection, entity, after, last, recorder.run_id, repeat_prefix)
        recorder.count(connection, entity.name, Counter(unchanged=dropped), ())
        return end

    position = 0
    while position < last:
        await recorder.cancellation.check()
        position = await recorder.write(drop_some, position)
        await recorder.let_pass()
