"""The `Limits` block of the configuration."""

from pydantic import Field

from app.records.options import Configuration

MIB = 1024 * 1024


class Limits(Configuration):
    body_bytes: int = Field(default=64 * MIB, ge=1)
    records_per_request: int = Field(default=100_000, ge=1)
    record_bytes: int = Field(default=4 * MIB, ge=1)
    key_length: int = Field(default=1024, ge=1)
    nesting: int = Field(default=64, ge=1, le=200)
    buffer_depth: int = Field(default=5_000_000, ge=1)
    snapshot_hours: float = Field(default=24, gt=0)
    rejected_events: int = Field(default=100_000, ge=1)
    stall_seconds: float = Field(default=30, gt=0)
