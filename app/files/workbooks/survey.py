"""A look at a workbook's XML before calamine reads it.

calamine allocates the whole rectangle between a sheet's outermost cells and copies a shared string into each cell
that uses it. A few kilobytes can so ask for more memory than there is, which ends the process without an exception.
"""

import posixpath
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.tables import MOST_COLUMNS
from app.files.workbooks.number_formats import BUILT_IN, NumberFormat
from app.records.problems import Problem, quoted

_CELL_BYTES = 8
_TEXT_BYTES = 32  # A shared string and a cell that uses it take at least this much XML.
_MOST_CELLS = 20_000_000
# Each cell of the rectangle takes about 60 bytes, filled or not, so a file must pay for a large one with content.
_FREE_CELLS = 2_000_000
_CELLS_A_FILLED_ONE = 20
_MOST_ELEMENTS = 16 * MOST_COLUMNS  # This many may be in memory at once, such as those of one row.
_REFERENCE = re.compile(r"\$?([A-Za-z]{1,3})\$?([0-9]{1,7})")


@dataclass(slots=True)
class Findings:
    """What calamine does not tell of a sheet's cells. `merged` has the line, column and last line of tall cells."""

    errors: dict[tuple[int, int], str] = field(default_factory=dict)
    uncalculated: dict[int, str] = field(default_factory=dict)
    doubts: dict[int, dict[int, Problem]] = field(default_factory=dict)  # The keys are line, then index.
    merged: list[tuple[int, int, int]] = field(default_factory=list)


class WorkbookSurvey:
    def __init__(self, archive: ZipFile, max_bytes: int) -> None:
        self._archive = archive
        self._max_bytes = max_bytes
        self._cells = self._filled = self._text = 0
        if sum(part.file_size for part in archive.infolist()) > max_bytes:
            raise self._too_large()
        self._parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        for part, kind in (("content.xml", "ods"), ("xl/workbook.bin", "xlsb")):
            if part in self._parts:
                raise UnreadableInput(f"The file is an .{kind} workbook. Save it as .xlsx, or as CSV.")
        self._folder = self._workbook_folder()
        if len(self._parts) < len(archive.namelist()) or (self._folder != "xl" and "xl/workbook.xml" in self._parts):
            # calamine might read the one that was not surveyed.
            raise UnreadableInput(
                "The workbook has one of its parts twice. Open it in a spreadsheet and save it again."
            )
        links = self._find(self._path("_rels/workbook.xml.rels"), "Relationship")
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        self._sheets = {
            sheet.get("name"): targets.get(next((value for key, value in sheet.items() if _local(key) == "id"), ""), "")
            for sheet in self._find(self._path("workbook.xml"), "sheet")
        }
        self._shared, self._formats = self._shared_lengths(), self._number_formats()

    def sheet(self, name: str) -> Findings:
        findings = Findings()
        number = height = width = 0
        for row in self._find(self._path(self._sheets[name]), "row", "c", "mergeCell"):
            if _local(row.tag) == "c":
                raise ValueError("a cell outside any row")
            if _local(row.tag) == "mergeCell":
                first, _, last = row.get("ref", "A1").partition(":")
                findings.merged.append((*_position(first, 0, 0), _position(last or first, 0, 0)[0]))
                continue
            number, column = int(row.get("r", number + 1)), 0
            for cell in (element for element in row.iter() if _local(element.tag) == "c"):
                line, column = _position(cell.get("r"), number, column + 1)
                if len(cell):
                    height, width = max(height, line), max(width, column)
                    self._filled += 1
                    self._note(cell, line, column, findings)
        self._cells += height * width
        if sum(max(0, min(last, height) - line) for line, _, last in findings.merged) > height * max(width, 1) * 2:
            raise ValueError("merged cells that overlap")
        paid_for = _FREE_CELLS + self._filled * _CELLS_A_FILLED_ONE
        if self._cells > min(_MOST_CELLS, self._max_bytes // _CELL_BYTES, paid_for) or width > MOST_COLUMNS:
            raise InputTooLarge(
                f"The sheet {quoted(name)} spans {height:,} rows and {width:,} columns, which is too many. "
                "Delete stray cells outside the table, name one sheet with the option sheet, or send CSV."
            )
        return findings

    def _note(self, cell: Element, line: int, column: int, findings: Findings) -> None:
        kind = cell.get("t")
        content = {_local(child.tag): child.text for child in cell}
        value = content.get("v")
        if kind == "s" and value:
            self._text += self._shared[int(value)]
            if self._text > self._max_bytes:
                raise self._too_large()
        elif kind == "e":
            findings.errors[line, column] = value or "#N/A"
        elif "f" in content and not value and kind not in ("str", "inlineStr"):
            findings.uncalculated[line] = cell.get("r", f"{column} of row {line}")
        elif value and kind in (None, "n"):
            with suppress(ValueError):  # calamine reads such a cell as text.
                if doubt := self._formats.get(cell.get("s", "0"), NumberFormat()).doubt(value):
                    findings.doubts.setdefault(line, {})[column - 1] = doubt

    def _workbook_folder(self) -> str:
        links = self._find("_rels/.rels", "Relationship") if "_rels/.rels" in self._parts else ()
        main = (link.get("Target", "") for link in links if link.get("Type", "").endswith("/officeDocument"))
        return posixpath.dirname(next(main, "xl/workbook.xml").lower().replace("\\", "/").lstrip("/"))

    def _path(self, target: str) -> str:
        """A target names a part either from the workbook's folder or from the root."""
        target = target.lower().replace("\\", "/")
        is_whole = target.startswith(("/", f"{self._folder}/"))
        return posixpath.normpath(target if is_whole else posixpath.join(self._folder, target)).lstrip("/")

    def _number_formats(self) -> dict[str, NumberFormat]:
        """A cell names its style by number, so the formats are keyed by that."""
        if (part := self._path("styles.xml")) not in self._parts:
            return {}
        custom = {element.get("numFmtId", ""): element.get("formatCode", "") for element in self._find(part, "numFmt")}
        codes = BUILT_IN | custom
        styles = (style for listed in self._find(part, "cellXfs") for style in listed)
        return {str(at): NumberFormat.of(codes.get(style.get("numFmtId", ""), "0")) for at, style in enumerate(styles)}

    def _shared_lengths(self) -> Sequence[int]:
        if (part := self._path("sharedstrings.xml")) not in self._parts:
            return []
        with self._archive.open(self._parts[part]) as stream:
            _, table = next(iterparse(stream, ["start"]))
        lengths = array("L", (sum(map(len, string.itertext())) for string in self._find(part, "si")))
        if max(len(lengths), int(table.get("uniqueCount", 0))) > min(_MOST_CELLS, self._max_bytes // _TEXT_BYTES):
            raise self._too_large()
        return lengths

    def _find(self, part: str, *names: str) -> Iterator[Element]:
        """Yield the outermost elements with those names. Everything else is dropped as soon as it ends."""
        path: list[Element] = []
        wanted: Element | None = None
        kept = 0
        with self._archive.open(self._parts[part]) as stream:
            for event, element in iterparse(stream, ["start", "end"]):
                if event == "start":
                    path.append(element)
                    if wanted is None and _local(element.tag) in names:
                        wanted, kept = element, 0
                    kept += wanted is not None
                    if kept + len(path) > _MOST_ELEMENTS:
                        raise self._too_large()
                    continue
                path.pop()
                if wanted is not None and element is wanted:
                    yield wanted
                    wanted = None
                if wanted is None and path:
                    path[-1].remove(element)

    def _too_large(self) -> InputTooLarge:
        return InputTooLarge(f"The workbook unpacks to more than {self._max_bytes:,} bytes. Split it, or send CSV.")


@lru_cache(maxsize=256)
def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _position(reference: str | None, line: int, column: int) -> tuple[int, int]:
    if reference is None:
        return line, column
    if not (parts := _REFERENCE.fullmatch(reference)):
        raise ValueError("not a cell reference")
    column = 0
    for letter in parts[1].upper():
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(parts[2]), column
