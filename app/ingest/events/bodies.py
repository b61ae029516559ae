"""The events in a request's body. What cannot be read is an event too, so that it is kept."""

from collections.abc import Iterator
from itertools import islice

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.reading import read_rows
from app.files.sources import Row, Source
from app.ingest.events.mapped import Event
from app.ingest.refusals import IngestRefused
from app.records.codes import Code
from app.records.jsonio import encode
from app.records.problems import Problem, half_a_character

_TOMBSTONES = (b"", b"null")
_LONGEST_TOMBSTONE = 100


def read_events(source: Source, most: int) -> list[Event]:
    source.stream.seek(0)
    if source.stream.read(_LONGEST_TOMBSTONE).strip() in _TOMBSTONES and not source.stream.read(1):
        return [Event(b"null")]
    try:
        events = list(islice(_events(source), most + 1))
    except InputTooLarge:
        raise
    except UnreadableInput as unreadable:
        return [_as_text(_body(source), Problem(Code.UNREADABLE_INPUT, str(unreadable)))]
    if len(events) > most:
        raise IngestRefused("too_many_records", f"A request may hold {most:,} events. Send them in parts.")
    return events


def _events(source: Source) -> Iterator[Event]:
    faulty: list[bytes] | None = None
    for row in read_rows(source):
        event = _event(row)
        if problem := event.problem:
            # A reader gives no text for a faulty row, so a line is looked up, and of an array all is kept, once.
            if source.format == "ndjson" and row.place and row.place.row:
                faulty = faulty or _body(source).splitlines()
                event = _as_text(faulty[row.place.row - 1], problem)
            elif faulty is None:
                faulty, event = [], _as_text(_body(source), problem)
        yield event


def _event(row: Row) -> Event:
    try:
        return Event(encode(row.value), row.problem)
    except UnicodeEncodeError:
        return Event(b"null", half_a_character().problem)
    except RecursionError:
        return Event(b"null", Problem(Code.TOO_DEEP, "The event nests too deeply."))


def _body(source: Source) -> bytes:
    position = source.stream.tell()
    source.stream.seek(0)
    body = source.stream.read()
    source.stream.seek(position)
    return body


def _as_text(raw: bytes, problem: Problem) -> Event:
    return Event(encode(raw.decode(errors="backslashreplace")), problem)
