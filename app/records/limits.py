"""The `Limits` block of the configuration."""

from pydantic import Field

from app.records.options import Configuration

MIB = 1024 * 1024


class Limits(Configuration):
    body_bytes: int = Field(default=64 * MIB, ge=1)
    """A request's body, also after gzip. A workbook may unpack to four times that."""
    records_per_request: int = Field(default=100_000, ge=1)
    """A file's rows. Mappings may make ten times as many records."""
    record_bytes: int = Field(default=4 * MIB, ge=1)
    """One record, also after merging."""
    key_length: int = Field(default=1024, ge=1)
    """A key's characters."""
    nesting: int = Field(default=64, ge=1, le=200)
    """A record's levels."""
    buffer_depth: int = Field(default=5_000_000, ge=1)
    """A system's buffered records. Past it, posts get 429."""
    snapshot_hours: float = Field(default=24, gt=0)
    """How long an open snapshot waits for its next part."""
    rejected_events: int = Field(default=100_000, ge=1)
    """A system's rejected events. Past it, a further one gets 429."""
    stall_seconds: float = Field(default=30, gt=0)
    """How long a request may send nothing. A body must also keep up 500 bytes a second."""
