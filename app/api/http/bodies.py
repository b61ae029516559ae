"""A request's body as a file, within the limits, without holding it in memory."""

import asyncio
import io
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from email.message import Message
from functools import lru_cache, partial
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel, Field
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from app.api.http.errors import ApiProblem, invalid_request
from app.api.state import bridge_of
from app.files.errors import InputTooLarge, UnreadableInput
from app.files.json_files import read_document
from app.files.sources import Format, RowLimit, Source, format_of
from app.files.unpacking import unpack_gzip, without_gzip_extension
from app.records.jsonio import Record
from app.records.limits import MIB
from app.records.problems import quoted, storable
from app.sources.containers import Reading, Uploads
from app.store import StoreUnavailable

_BLOCK = MIB // 4
_SLOWEST_BYTES_A_SECOND = 500
_MOST_FIELDS = 100_000
_MOST_FILES = 100
# Clients such as curl and fetch send these types when they are given none.
_UNTYPED = {"text/plain", "application/x-www-form-urlencoded", "application/octet-stream"}
_FORM_START = re.compile(rb"[\w%.+*~-][^=&]*=")  # curl gives JSON the type of a form, unless it is told otherwise.
FormAsJson = Callable[[list[tuple[str, str]]], bytes]
_GZIP = {"application/gzip", "application/x-gzip"}


class FileOptions(BaseModel):
    format: Format | None = Field(default=None, description="Default: by the file name, or else the content type.")
    name: str | None = Field(default=None, max_length=255, description="The file's name, where it is not an upload.")
    charset: str | None = Field(default=None, description="Default: that of the content type, or else UTF-8.")
    delimiter: str | None = Field(default=None, description="Of a CSV file. Default: the one that its header uses.")
    sheet: str | None = Field(default=None, description="Of a workbook.")
    header_row: int | None = Field(default=None, ge=1, le=10_000, description="Counted from 1. Default: found.")
    row_path: str | None = Field(default=None, description="Of an XML file: the element that is a row. Default: found.")
    widths: str | None = Field(default=None, description="Of fixed-width text: 6,20,8, or id:6,name:20,price:8.")


@dataclass(frozen=True)
class Body:
    source: Source
    size: int

    def refuse_content(self, detail: str) -> None:
        """An empty object passes, since some clients send one with every request."""
        self.source.stream.seek(0)
        if self.size >= _BLOCK or self.source.stream.read().strip() not in (b"", b"{}"):
            raise invalid_request(f"Nothing was done. {detail}")


@asynccontextmanager
async def received(
    request: Request,
    limit: int,
    options: FileOptions | None = None,
    verify: Callable[[BinaryIO], None] | None = None,
    form_as_json: FormAsJson | None = None,
) -> AsyncIterator[Body]:
    """`verify` sees the bytes as they were sent, before anything unpacks or parses them."""
    options = options or FileOptions()
    name = options.name or None
    async with AsyncExitStack() as files:
        try:
            stream = await _spooled(request, limit, _spool(files))
            if verify:
                await asyncio.to_thread(verify, stream)
            if _is_gzipped(request):
                stream = await asyncio.to_thread(_unpacked, stream, limit, _spool(files))
            media_type, charset = _media_type_and_charset(request.headers.get("content-type"))
            if form_as_json and (pairs := await _form_fields(request, media_type, charset, stream, files)) is not None:
                stream, media_type, charset = io.BytesIO(form_as_json(pairs)), "application/json", None
            elif media_type == "multipart/form-data":
                upload = await _only_file(request, stream, files)
                stream, name = upload.file, options.name or upload.filename
                media_type, charset = _media_type_and_charset(upload.content_type)
            if name != (plain := name and without_gzip_extension(name)) or media_type in _GZIP:
                # The name and Content-Encoding may both tell of data that is packed once.
                if not _is_gzipped(request):
                    stream = await asyncio.to_thread(_unpacked, stream, limit, _spool(files))
                name = plain
        except OSError as error:
            raise StoreUnavailable(f"A request could not be spooled: {error.strerror}") from None
        kind = options.format or ("fixed" if options.widths else format_of(media_type, name))
        kind = kind or ("json" if media_type in _UNTYPED else None)
        if kind is None:
            remedy = "Send JSON, NDJSON, CSV, TSV, XML or xlsx, or name it with ?format=."
            detail = f"{quoted(media_type)} cannot be read. {remedy}"
            raise ApiProblem(415, "unsupported_media_type", detail)
        charset = options.charset or charset or "utf-8"
        row_limit = RowLimit.around(bridge_of(request).limits.record_bytes)
        source = Source(
            stream, kind, name, charset, options.delimiter, options.sheet, options.header_row, 4 * limit, row_limit
        )
        source = replace(source, row_path=options.row_path, widths=options.widths)
        yield Body(source, stream.seek(0, 2))


@dataclass(frozen=True)
class Form:
    """`parts` gives the name of each file's part of the form, and `fields` are JSON."""

    uploads: Uploads
    reading: Reading
    parts: dict[str, str]
    fields: Record
    body: Body


@asynccontextmanager
async def received_form(
    request: Request, *field_names: str, verify: Callable[[BinaryIO], None] | None = None
) -> AsyncIterator[Form]:
    remedy = f"Send a multipart form of up to {_MOST_FILES} files, with JSON in the fields {' and '.join(field_names)}."
    limits, streams, parts, fields = bridge_of(request).limits, {}, {}, {}
    async with AsyncExitStack() as files:
        if _media_type_and_charset(request.headers.get("content-type"))[0] != "multipart/form-data":
            raise ApiProblem(415, "unsupported_media_type", remedy)
        stream = await _spooled(request, limits.body_bytes, _spool(files))
        if verify:
            await asyncio.to_thread(verify, stream)
        form = await _multipart(request, stream, files, remedy, max_files=_MOST_FILES, max_part_size=limits.body_bytes)
        for name, part in form.multi_items():
            if isinstance(part, UploadFile) and name not in field_names:
                if (file_name := storable(part.filename or name)) in streams:
                    raise invalid_request(f"Two files have the name {quoted(file_name)}. Rename one.")
                streams[file_name], parts[file_name] = part.file, name
            elif name in field_names and name not in fields:
                text = part.file if isinstance(part, UploadFile) else io.BytesIO(part.encode(errors="replace"))
                fields[name] = await asyncio.to_thread(read_document, Source(text, "json", max_bytes=limits.body_bytes))
            else:
                raise invalid_request(f"The field {quoted(name)} is unknown, or comes twice. {remedy}")
        if not streams:
            raise ApiProblem(400, "bad_upload", remedy)
        source = partial(Source, max_bytes=4 * limits.body_bytes, row_limit=RowLimit.around(limits.record_bytes))
        yield Form(
            Uploads(streams),
            Reading(source, limits.body_bytes),
            parts,
            fields,
            Body(Source(stream, "json"), stream.seek(0, 2)),
        )


def _spool(files: AsyncExitStack) -> BinaryIO:
    return cast(BinaryIO, files.enter_context(SpooledTemporaryFile(MIB)))


@lru_cache(maxsize=64)
def _media_type_and_charset(content_type: str | None) -> tuple[str, str | None]:
    message = Message()
    message["content-type"] = content_type or "text/plain"
    return message.get_content_type(), message.get_content_charset()


def _too_large(limit: int) -> ApiProblem:
    return ApiProblem(413, "body_too_large", f"The body exceeds the limit of {limit:,} bytes. Send it in parts.")


async def _spooled(request: Request, limit: int, spool: BinaryIO) -> BinaryIO:
    announced = int(request.headers.get("content-length", 0))
    if announced > limit:
        raise _too_large(limit)
    patience, now = bridge_of(request).limits.stall_seconds, asyncio.get_running_loop().time
    deadline = now() + patience
    try:
        async with asyncio.timeout_at(deadline) as timeout:
            async for chunk in request.stream():
                if spool.tell() + len(chunk) > limit:
                    raise _too_large(limit)
                spool.write(chunk)
                if chunk and spool.tell() != announced:  # A body that is complete needs no new deadline.
                    # Each byte earns a little time, so that a trickle cannot keep the connection either.
                    deadline = min(now() + patience, deadline + len(chunk) / _SLOWEST_BYTES_A_SECOND)
                    timeout.reschedule(deadline)
    except TimeoutError:
        detail = f"The body stalled for {patience:g} s, and nothing was stored. Send it again, or raise StallSeconds."
        raise ApiProblem(408, "body_stalled", detail, {"Connection": "close"}) from None
    _check_whole(request.headers, spool.tell())
    spool.flush()
    return spool


def _check_whole(headers: Headers, size: int) -> None:
    """A server that a program has put in front of the app may drop a body, which must not pass for an empty one."""
    if "transfer-encoding" in headers:
        is_whole = size > 0 or "upgrade" not in headers
    else:
        is_whole = size >= int(headers.get("content-length", 0))
    if not is_whole:
        remedy = 'Send it without the header Upgrade, or serve the app with uvicorn\'s http="h11".'
        raise ApiProblem(400, "incomplete_body", f"The body did not arrive whole, so nothing was done. {remedy}")


def _is_gzipped(request: Request) -> bool:
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("gzip", "x-gzip", "identity", ""):
        raise ApiProblem(415, "unsupported_encoding", f"Content-Encoding {quoted(encoding)} is not supported; gzip is.")
    return encoding.endswith("gzip")


def _unpacked(packed: BinaryIO, limit: int, spool: BinaryIO) -> BinaryIO:
    try:
        unpack_gzip(packed, spool, limit)
    except InputTooLarge:
        raise _too_large(limit) from None
    except UnreadableInput:
        raise ApiProblem(400, "bad_gzip", "The body is said to be gzip, but is not whole gzip data.") from None
    return spool


async def _only_file(request: Request, stream: BinaryIO, files: AsyncExitStack) -> UploadFile:
    remedy = "An upload holds one file and nothing else; options go in the query."
    form = await _multipart(request, stream, files, remedy, max_files=1, max_fields=0)
    upload = next((part for part in form.values() if isinstance(part, UploadFile)), None)
    if upload is None:
        raise ApiProblem(400, "bad_upload", remedy)
    return upload


async def _form_fields(
    request: Request, media_type: str, charset: str | None, stream: BinaryIO, files: AsyncExitStack
) -> list[tuple[str, str]] | None:
    """None means that the body is no form. Of a file beside the fields, only the name is taken."""
    stream.seek(0)
    if media_type == "multipart/form-data":
        most = bridge_of(request).limits.record_bytes
        remedy = f"Send a whole form of up to {_MOST_FIELDS:,} fields."
        form = await _multipart(request, stream, files, remedy, max_part_size=most, max_fields=_MOST_FIELDS)
        if any(isinstance(part, str) for part in form.values()):
            return [(name, part if isinstance(part, str) else part.filename or "") for name, part in form.multi_items()]
    elif media_type == "application/x-www-form-urlencoded" and _FORM_START.match(body := stream.read()):
        with suppress(UnicodeError, LookupError):  # It is then kept as an event that cannot be read.
            encoding = charset or "utf-8"
            return parse_qsl(body.decode(encoding), keep_blank_values=True, encoding=encoding, errors="strict")
    return None


async def _multipart(request: Request, stream: BinaryIO, files: AsyncExitStack, remedy: str, **limits: int) -> FormData:
    async def blocks() -> AsyncGenerator[bytes, None]:
        stream.seek(0)
        while block := stream.read(_BLOCK):
            yield block

    try:
        form = await MultiPartParser(request.headers, blocks(), **limits).parse()
    except (MultiPartException, ValueError):
        raise ApiProblem(400, "bad_upload", remedy) from None
    files.push_async_callback(form.close)
    return form
