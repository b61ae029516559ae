"""The events in a request's body. What cannot be read is an event too, so that it is kept."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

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
_NESTED = re.compile(r"[^\[\]]+(\[[^\[\]]+\]){0,20}(\[\])?")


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


def form_as_json(pairs: Iterable[tuple[str, str]]) -> bytes:
    """A form's field `payload` may be the event itself. Otherwise `data[email]` nests, and a repeat makes a list."""
    by_name = defaultdict[str, list[str]](list)
    for name, value in pairs:
        by_name[name].append(value)
    if by_name.keys() == {"payload"} and by_name["payload"][0].lstrip().startswith(("{", "[")):
        return by_name["payload"][0].encode()
    event: dict[str, Any] = {}
    for name, values in by_name.items():
        *outer, last = re.findall(r"[^\[\]]+", name) if _NESTED.fullmatch(name) else [name]
        holder = event
        for step in outer:
            holder = holder.setdefault(step, {}) if isinstance(holder, dict) else holder
        if not isinstance(holder, dict) or last in holder:  # Another field is in the way, so this one stays flat.
            holder, last = event, name if outer else f"{name}[]"
        holder[last] = values if values[1:] or name.endswith("[]") else values[0]
    return encode(event)


def without_secrets(events: list[Event], secrets: Iterable[str]) -> list[Event]:
    """Some senders repeat their token as a member of the event."""
    for secret in map(encode, secrets):
        events = [msgspec.structs.replace(event, text=event.text.replace(secret, b'"***"')) for event in events]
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
