"""Which entities a push is a snapshot of."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from app.cli.display import CommandError
from app.cli.inputs import Inputs
from app.ingest.snapshots.snapshots import SnapshotUpload
from app.ingest.submission import Submission
from app.mapping.cascade import Mapping
from app.mapping.transform import Transform
from app.records.incoming import IncomingRecord
from app.sources.singer import TapOutput


def as_snapshot(submission: Submission, inputs: Inputs, known: Collection[str], expect: int | None) -> Submission:
    """The snapshot covers each entity that a mapping or --entity names, or that a record has.

    `known` are the entities that have keys. An export of many tables may have one that was always empty.
    """
    entities = {inputs.entity} if inputs.entity else set()

    def incoming() -> Iterator[IncomingRecord]:
        for record in submission.incoming:
            entities.add(record.entity)
            yield record
        fed = set(entities)
        for part in inputs.read:
            covered = [name for name in part.entities if name and (name in known or not part.is_chosen)]
            entities.update(covered)
            if expect is None and not part.rows and (not part.is_chosen or not fed.issuperset(covered)):
                raise CommandError(
                    f"{part.label} has no rows, so nothing was pushed. If that is right, push it alone with --expect 0."
                )

    upload = SnapshotUpload(entities, lambda: sum(part.rows for part in inputs.read), expect)
    return replace(submission, incoming=incoming(), snapshot=upload)


def with_whole_streams(
    submission: Submission, inputs: Inputs, tap: TapOutput, mappings: Sequence[Mapping]
) -> Submission:
    """The snapshot covers each entity whose records all come from streams that the tap has sent whole."""
    firsts = Transform(mappings, options_for=inputs.options_for).records(tap.whole.values())
    if not (entities := {record.entity for record in firsts}):
        return submission

    def incoming() -> Iterator[IncomingRecord]:
        for record in submission.incoming:
            if not tap.is_whole_at(record.position):
                entities.discard(record.entity)
            yield record

    return replace(submission, incoming=incoming(), snapshot=SnapshotUpload(entities, int, is_of_some=True))
