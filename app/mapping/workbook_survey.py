"""A look at a workbook's XML before calamine reads it.

calamine allocates the whole rectangle between a sheet's outermost cells and copies a shared string into each cell
that uses it. A few kilobytes can so ask for more memory than there is, which ends the process without an exception.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from app.mapping.errors import InputTooLarge
from app.records.problems import quoted

_CELL_BYTES = 8
_MOST_CELLS = 20_000_000
_REFERENCE = re.compile(r"([A-Za-z]{1,3})([0-9]{1,7})")


@dataclass(slots=True)
class Faults:
    """The cells that calamine reads as empty although they are not."""

    errors: dict[tuple[int, int], str] = field(default_factory=dict)
    uncalculated: dict[int, str] = field(default_factory=dict)


class Survey:
    def __init__(self, archive: ZipFile, max_bytes: int) -> None:
        self._archive = archive
        self._max_bytes = max_bytes
        self._cells = self._text = 0
        if sum(part.file_size for part in archive.infolist()) > max_bytes:
            raise self._too_large()
        self._parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        if len(self._parts) < len(archive.namelist()) or {"content.xml", "xl/workbook.bin"} & self._parts.keys():
            raise ValueError("calamine might read other parts than those surveyed")
        targets = {
            link.get("Id"): link.get("Target", "") for link in self._find("xl/_rels/workbook.xml.rels", "Relationship")
        }
        self._sheets = {
            sheet.get("name"): targets.get(next(value for key, value in sheet.items() if _local(key) == "id"), "")
            for sheet in self._find("xl/workbook.xml", "sheet")
        }
        self._shared = self._shared_lengths()

    def sheet(self, name: str) -> Faults:
        target = self._sheets[name].lstrip("/").lower()
        faults = Faults()
        number = height = width = 0
        for row in self._find(target if target.startswith("xl/") else f"xl/{target}", "row", "sheetData"):
            if _local(row.tag) == "sheetData" and _cells(row):
                raise ValueError("cells outside any row")
            number, column = int(row.get("r", number + 1)), 0
            for cell in _cells(row):
                line, column = _position(cell.get("r"), number, column + 1)
                if len(cell):
                    height, width = max(height, line), max(width, column)
                    self._note(cell, line, column, faults)
        self._cells += height * width
        if self._cells > min(_MOST_CELLS, self._max_bytes // _CELL_BYTES):
            raise InputTooLarge(
                f"The sheet {quoted(name)} spans {height:,} rows and {width:,} columns, which is too many. "
                "Delete stray cells outside the table, name one sheet with the option sheet, or send CSV."
            )
        return faults

    def _note(self, cell: Element, line: int, column: int, faults: Faults) -> None:
        kind = cell.get("t")
        content = {_local(child.tag): child.text for child in cell}
        value = content.get("v")
        if kind == "s" and value:
            self._text += self._shared[int(value)]
            if self._text > self._max_bytes:
                raise self._too_large()
        elif kind == "e":
            faults.errors[line, column] = value or "#N/A"
        elif "f" in content and not value and kind not in ("str", "inlineStr"):
            faults.uncalculated[line] = cell.get("r", f"{column} of row {line}")

    def _shared_lengths(self) -> list[int]:
        if "xl/sharedstrings.xml" not in self._parts:
            return []
        lengths = []
        for element in self._find("xl/sharedstrings.xml", "si", "sst"):
            if _local(element.tag) == "si":
                lengths.append(sum(map(len, element.itertext())))
            elif int(element.get("uniqueCount", 0)) > _MOST_CELLS:
                raise self._too_large()
        return lengths

    def _find(self, part: str, *names: str) -> Iterator[Element]:
        with self._archive.open(self._parts[part]) as stream:
            for _, element in iterparse(stream):
                if _local(element.tag) in names:
                    yield element
                    element.clear()

    def _too_large(self) -> InputTooLarge:
        return InputTooLarge(f"The workbook unpacks to more than {self._max_bytes:,} bytes. Split it, or send CSV.")


@lru_cache(maxsize=256)
def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _cells(holder: Element) -> list[Element]:
    return [element for element in holder.iter() if _local(element.tag) == "c"]


def _position(reference: str | None, line: int, column: int) -> tuple[int, int]:
    if reference is None:
        return line, column
    if not (parts := _REFERENCE.fullmatch(reference)):
        raise ValueError("not a cell reference")
    column = 0
    for letter in parts[1].upper():
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(parts[2]), column
