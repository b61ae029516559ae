"""The events in a request's body. What cannot be read is an event too, so that it is kept."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any
from urllib.parse import quote, quote_plus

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
_NO_WORD_LENGTH = 12
_NESTED = re.compile(r"[^\[\]]+(\[[^\[\]]+\]){0,20}(\[\])?")


def read_events(source: Source, most: int, secrets: Collection[str]) -> list[Event]:
    if secrets:
        source = replace(source, stream=io.BytesIO(_without_secrets(_body(source), secrets)))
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
    """A lone field `payload` is the event itself. Otherwise `data[email]` nests, and a repeat or `[0]` makes a list."""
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
    return encode({name: _with_lists(value) for name, value in event.items()})


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    members = {name: _with_lists(member) for name, member in value.items()}
    return list(members.values()) if list(members) == list(map(str, range(len(members) or 1))) else members


def _without_secrets(body: bytes, secrets: Iterable[str]) -> bytes:
    """Some senders repeat their token, or the address that has it. A short one may be part of an ordinary word."""
    for secret in secrets:
        in_ascii = json.dumps(secret)[1:-1]
        in_json = (encode(secret).decode()[1:-1], in_ascii, in_ascii.replace("/", r"\/"))
        spelled = "|".join(map(re.escape, (*in_json, secret, quote(secret, safe=""), quote_plus(secret))))
        pattern = spelled if len(secret) >= _NO_WORD_LENGTH else rf"""(?<=["=])(?:{spelled})(?=["&\\]|$)"""
        body = re.sub(pattern.encode(), b"***", body)
    return body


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
