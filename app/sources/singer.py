"""What a Singer tap says beside its records: its state, and which streams it has sent whole."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from app.files.errors import UnreadableInput
from app.files.reading import read_rows
from app.files.sources import Row, Source, Table
from app.records.problems import quoted

_MEMBER_OF_TYPE = {"SCHEMA": "schema", "STATE": "value", "ACTIVATE_VERSION": "version"}
# A tap with one of these bookmarks goes on from where it stopped, and so sends only a part of the stream.
_RESUMING = ("last_pk_fetched", "xmin", "replication_key_value", "lsn", "log_pos", "scn")


@dataclass
class TapOutput:
    """`whole` has the first record of each stream that is complete, and so is a snapshot."""

    state: Any = None
    whole: dict[str, Row] = field(default_factory=dict)
    _numbers: dict[str, int] = field(default_factory=dict)
    _stream_at: "array[int]" = field(default_factory=lambda: array("I"))

    def is_whole_at(self, position: int) -> bool:
        return any(self._stream_at[position] == self._numbers[stream] for stream in self.whole)

    def read(self, rows: Iterable[Row]) -> None:
        firsts, versions = dict[str, Row](), dict[str, set[str]]()
        for row in rows:
            message = row.value if isinstance(row.value, dict) else {}
            kind, stream, version = message.get("type"), str(message.get("stream")), str(message.get("version"))
            self._stream_at.append(self._numbers.setdefault(stream, len(self._numbers)))
            if kind == "BATCH":
                detail = f"The tap sends the stream {quoted(stream)} as files, in BATCH messages, which are not read."
                raise UnreadableInput(f"{detail} Remove batch_config from its settings.")
            if kind == "STATE":
                self.state = message.get("value")
            elif kind == "RECORD":
                if stream not in firsts:
                    firsts[stream], versions[stream] = row, {"resumed"} if self._is_resuming(stream) else set()
                versions[stream].add(version)
                self.whole.pop(stream, None)
            elif kind == "ACTIVATE_VERSION" and versions.get(stream) == {version}:
                self.whole[stream] = firsts[stream]

    def _is_resuming(self, stream: str) -> bool:
        """A bookmark may go by a longer name of the stream, such as public-orders."""
        bookmarks = self.state.get("bookmarks") if isinstance(self.state, dict) else None
        own = [it for name, it in bookmarks.items() if name.endswith(stream)] if isinstance(bookmarks, dict) else []
        return any(isinstance(bookmark, dict) and bookmark.get(name) for bookmark in own for name in _RESUMING)


def tap_output(source: Source | Table) -> TapOutput | None:
    """A tap's first message is no record, and that tells its output from other NDJSON."""
    first = next((row.value for row in read_rows(source)), None) if source.format == "ndjson" else None
    if not (isinstance(first, dict) and _MEMBER_OF_TYPE.get(str(first.get("type"))) in first):
        return None
    (output := TapOutput()).read(read_rows(source))
    return output
