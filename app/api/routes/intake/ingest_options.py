"""The query parameters of the routes that take records in."""

import re
from collections.abc import Callable, Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.api.http.bodies import FileOptions
from app.api.http.errors import invalid_request
from app.ingest.files.file_records import FileRecords
from app.ingest.files.uploads import UploadedRecords
from app.ingest.snapshots.snapshots import SnapshotUpload
from app.ingest.submission import Submission
from app.records.holds import KnownCodes
from app.store.runs.runs import RunRequest

SNAPSHOT_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
_YES, _NO = ("true", "t", "1", "yes", "y", "on"), ("false", "f", "0", "no", "n", "off")


class CloseOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt dry_run must not pass for a real post.

    run: bool = Field(default=False, description="Also queue a run.")
    dry_run: bool = Field(
        default=False, description="Store nothing, and answer with what a run of these records would do."
    )
    force: bool = Field(default=False, description="As for a run; it goes with `run` or `dry_run`.")
    allow: KnownCodes = Field(default=[], max_length=200, description="Consent, for these records and the run.")
    allow_deletes: bool = Field(default=False, description="As for a run; it goes with `run`, `dry_run` or a snapshot.")
    retry_failed: bool = Field(default=True, description="As for a run; it goes with `run` or `dry_run`.")
    wait: float = Field(
        default=0,
        ge=0,
        description="With `run`: hold the reply until it ends, for this many seconds up to 60. "
        "A request of up to 1,000 records then gets `results`.",
    )
    expect: int | None = Field(default=None, ge=0, description="How many rows the snapshot, or this part of it, has.")

    @property
    def closes_snapshot(self) -> bool:
        return True

    @model_validator(mode="after")
    def _has_a_run(self) -> Self:
        needs_run = self.force or not self.retry_failed or (self.allow_deletes and not self.closes_snapshot)
        if needs_run and not (self.run or self.dry_run):
            raise ValueError("force, retry_failed and allow_deletes apply to a run, so add run=true or dry_run=true")
        if self.wait and not self.run:
            raise ValueError("wait applies to a run, so add run=true")
        return self

    def run_request(self) -> RunRequest:
        return RunRequest(
            force=self.force, retry_failed=self.retry_failed, allow=self.allow, allow_deletes=self.allow_deletes
        )


class IngestOptions(CloseOptions):
    partial: bool = Field(default=False, description="Store the good records even if some are bad.")
    strict: bool = Field(default=False, description="Refuse or fail a record for whatever would be a warning.")
    snapshot: str = Field(
        default="false",
        pattern=SNAPSHOT_PATTERN,
        description="`true` if this is all that the source has, or the ID of the open snapshot that it is a part of.",
    )

    @property
    def closes_snapshot(self) -> bool:
        return self.snapshot.lower() in _YES

    def upload(self, entities: list[str] | None, rows: Callable[[], int]) -> SnapshotUpload | None:
        if self.snapshot.lower() in _NO:
            if self.expect is not None:
                raise invalid_request("expect goes with snapshot.")
            return None
        if self.partial:
            detail = "A snapshot cannot be partial, since the key of a bad row would be deleted. Nothing was stored."
            raise invalid_request(detail)
        part_of = None if self.closes_snapshot else self.snapshot
        return SnapshotUpload(entities, rows, self.expect, part_of, self.closes_snapshot)

    def submission(self, records: FileRecords | UploadedRecords, entities: list[str]) -> Submission:
        return Submission(
            records,
            self.partial,
            strict=self.strict,
            file_warnings=lambda: records.warnings,
            ignored=lambda: records.ignored,
            snapshot=self.upload(entities, lambda: records.rows),
        )


class RecordOptions(IngestOptions, FileOptions):
    mapping: list[str] = Field(
        default=[], max_length=32, description="Configured or saved mappings to apply to each row."
    )


def stored_part_of(query: Mapping[str, str]) -> str | None:
    """Return the ID of the snapshot that a post would add to, going by a query that has not been checked yet."""
    snapshot = query.get("snapshot", "false")
    is_id = snapshot.lower() not in (*_YES, *_NO) and re.fullmatch(SNAPSHOT_PATTERN, snapshot)
    return snapshot if is_id and query.get("dry_run", "false").lower() not in _YES else None
