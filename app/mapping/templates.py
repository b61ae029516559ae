"""Templates: text with tags, compiled once."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from app.mapping.addresses import UNIQUENESS, Address, Read
from app.mapping.errors import BadMapping
from app.mapping.original.javascript import PLAIN_DECIMAL, right_text
from app.mapping.original.rounding import read_decimal
from app.mapping.reports import Notes
from app.mapping.tags import Data, Operand, PascalCase, Tag, parse_data, parse_operand
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import quoted
from app.records.values.doubts import key_damage
from app.records.values.nulls import NULL_WORD, null_marks

_NAMES = ("D", "Data", "PascalCaseIdentifier")
_TAG = re.compile(r"\{~(\w*):((?:(?!\{~).)*?)~\}", re.DOTALL)
_ADDRESS = r"(?:Record|Item|Headers)[.\[]"
# What is left of a tag that was mistyped, or was written as in another template language.
_MISTYPED = re.compile(
    rf"""\{{~ | ~\}} | ~(?:D|Data): | \{{(?:D|Data):\w | (?<![\w/])(?:D|Data|PascalCaseIdentifier):\s*+{_ADDRESS}
    | \{{\s*+(?:\w++:)?\s*+{_ADDRESS} | \{{\{{\s*+\w[^{{}}"]*+\}}\}} | \$\{{[\w.]++\}} | <%=""",
    re.VERBOSE,
)
_BARE_ADDRESS = re.compile(r"\s*+Record[.\[]\S")
_MISTYPED_BODY = re.compile(r"""[^{}\["':]*+\}|(?i:record)(?<!Record)\.""")
_MEANT = re.compile(rf"(?i:{_ADDRESS})[\w. ]*+|(?<=[{{:])[\w. ]++(?=[~}}|])")
_LONGEST = 10_000


class Guid(NamedTuple):
    """`origin` holds the values that went into it, or is None where no other values could give the same text."""

    text: str
    origin: tuple[str, ...] | None
    lost_its_values: bool = False  # The template has left nothing of them.


@dataclass(frozen=True, slots=True)
class Template:
    """One literal stands before each tag, and one at the end."""

    literals: tuple[str, ...]
    tags: tuple[Tag, ...]

    @property
    def reads(self) -> tuple[Read, ...]:
        return tuple(Read(tag.operand.address, isinstance(tag, Data) and bool(tag.default)) for tag in self.tags)

    def text(self, row: Record, notes: Notes) -> str:
        return self._joined([tag.text(row, notes) for tag in self.tags])

    def value(self, row: Record, notes: Notes, *, is_key: bool = False) -> str | Decimal:
        """Return text, or a number where the field's decimal comma would misread the number's point."""
        texts = [tag.text(row, notes) for tag in self.tags]
        if (text := self._joined(texts)) not in texts:  # A whole cell is left to its column, whose type decides.
            text = self._joined(texts := [_without_null(part, notes) for part in texts])
        if "." not in text or notes.format.decimal_mark == ".":
            return text
        pairs = zip(self.tags, texts, strict=True)
        with_comma = self._joined([part.replace(".", ",") if tag.gives_number(row) else part for tag, part in pairs])
        if is_key or with_comma == text:  # Stored keys have the comma.
            return with_comma
        number = read_decimal(with_comma, notes.format)
        is_misread = read_decimal(text, notes.format) not in (None, number)
        return number if number is not None and (is_misread or PLAIN_DECIMAL.fullmatch(text)) else text

    def null_mark(self, row: Record, notes: Notes) -> str | None:
        """Return the first value that is a mark for null, such as NULL."""
        values, marks = (tag.operand.address.read(row) for tag in self.tags), null_marks(notes.format)
        return next((value for value in values if type(value) is str and value.strip() in marks), None)

    def reference(self, row: Record, notes: Notes) -> str:
        """A reference with no values links to nothing, whatever text stands around them."""
        if self.tags and not notes.fills_absent:
            is_blank = all(not right_text(tag.operand.address.read(row)).strip() for tag in self.tags)
            has_default = any(isinstance(tag, Data) and tag.has_other_value(row) for tag in self.tags)
            if (is_blank and not has_default) or self.null_mark(row, notes):
                return ""
        return self.guid(row, notes).text

    def version(self, row: Record, notes: Notes) -> str | Decimal | None:
        return self.value(row, notes) if all(tag.text(row, notes).strip() for tag in self.tags) else None

    def absent(self, row: Record) -> list[Address]:
        """List the addresses that the row lacks and that have no default."""
        lacked = (tag for tag in self.tags if tag.operand.address.is_absent(row))
        return [tag.operand.address for tag in lacked if not (isinstance(tag, Data) and tag.has_other_value(row))]

    def guid(self, row: Record, notes: Notes) -> Guid:
        """Keep meadow-integration's text wherever that could identify a row, since stored rows have it."""
        pieces = [tag.piece(row, notes) for tag in self.tags]
        text = right = self._joined([piece.right for piece in pieces])
        if any(piece.right != piece.js for piece in pieces):
            js = self._joined([piece.js for piece in pieces])
            if js and not all(piece.is_misread for piece in pieces):
                text = js
                detail = f"The GUID would rightly be {quoted(right)}, but is {quoted(js)} as in meadow-integration"
                notes.warn(Code.DAMAGED_GUID, f"{detail}, so that stored rows still match.{self._remedy()}")
            elif js:
                cause = f"meadow-integration misread the column's name, and gave every row {quoted(js)}."
                notes.warn(Code.REPAIRED_GUID, f"The GUID is {quoted(right)}. {cause}")
        for tag, piece in zip(self.tags, pieces, strict=True) if notes.is_table else ():
            is_cell = isinstance(tag, Data) and tag.operand.address.name != UNIQUENESS
            if is_cell and (damage := key_damage(tag.operand.address.name, piece.right, notes.format)):
                notes.warn(Code.DOUBTFUL_KEY, damage)
        origin = tuple(piece.source.strip() for piece in pieces)
        if text and pieces and not any(origin):
            note_empty_key(text, notes)
        is_plain = len(pieces) == 1 and isinstance(self.tags[0], Data) and text == right
        return Guid(text, None if is_plain else origin, any(origin) and not any(piece.right for piece in pieces))

    def _joined(self, texts: list[str]) -> str:
        literals = self.literals
        if len(texts) == 1:
            return literals[0] + texts[0] + literals[1]
        return literals[0] + "".join(map(str.__add__, texts, literals[1:]))

    def _remedy(self) -> str:
        bare = next((tag.operand.address.name for tag in self.tags if not tag.operand.is_rooted), None)
        return f" To use the column, write {quoted(f'Record.{bare}')} in the tag." if bare else ""


def note_empty_key(guid: str, notes: Notes) -> None:
    notes.warn(Code.EMPTY_KEY, f"The values for the GUID are empty, so all such rows would share {quoted(guid)}.")


def _without_null(part: str, notes: Notes) -> str:
    if part in null_marks(notes.format, in_text=True):
        return ""
    if part in null_marks(notes.format):
        detail = f"{notes.field} would have the word {NULL_WORD} in it. If that means no value, set NullValues."
        notes.warn(Code.NULL_TEXT, detail)
    return part


def column_template(prefix: str, name: str) -> Template:
    """In the implicit layer, a column's name is not an address and may hold any character."""
    is_misread = bool(re.search(r"[.:\[(]", name))
    return Template((prefix, ""), (Data(Operand(Address(() if is_misread else (name,), name))),))


def parse_template(text: str, *, has_item: bool) -> Template:
    if len(text) > _LONGEST:
        raise BadMapping(f"The template has {len(text):,} characters; the limit is {_LONGEST:,}.")
    if _BARE_ADDRESS.match(text) and "{~" not in text:
        raise _mistyped(text)
    first, *parts = _TAG.split(text)
    literals, tags = [_literal(first, precedes_tag=bool(parts))], []
    for name, body, after in zip(parts[0::3], parts[1::3], parts[2::3], strict=True):
        if name in ("D", "Data") and body.startswith(":"):  # With no address, it is text that need not be checked.
            literals[-1] += body[1:] + _literal(after)
        else:
            tags.append(_parse_tag(name, body.strip(), has_item=has_item))
            literals.append(_literal(after))
    return Template(tuple(literals), tuple(tags))


def _literal(text: str, *, precedes_tag: bool = False) -> str:
    if found := _MISTYPED.search(text):
        nesting = " A tag cannot stand within another." if precedes_tag and found[0] == "{~" else ""
        raise _mistyped(text if found[0] == "~}" else text[found.start() :], nesting)
    return text


def _mistyped(text: str, hint: str = "") -> BadMapping:
    detail = f"{quoted(text)} is no whole tag.{hint} Text that is meant so goes into {{~D::text~}}."
    return BadMapping(f"{detail} {_nearest(text, text)}")


def _nearest(typed_name: str, text: str) -> str:
    name = "PascalCaseIdentifier" if "pascal" in typed_name.lower() else "D"
    address = found[0].strip() if (found := _MEANT.search(text)) else "name"
    address = address[0].upper() + address[1:] if re.match(_ADDRESS, address, re.IGNORECASE) else f"Record.{address}"
    return f"Did you mean {{~{name}:{address}~}}?"


def _parse_tag(name: str, body: str, *, has_item: bool) -> Tag:
    if name not in _NAMES:
        detail = f"The tag {name or 'without a name'} is not supported. The tags are D, Data and PascalCaseIdentifier."
        raise BadMapping(f"{detail} {_nearest(name, f':{body}}}')}")
    if _MISTYPED_BODY.match(body) or _MISTYPED.search(body.partition(":")[2]):
        raise _mistyped(f"{{~{name}:{body}~}}")
    if not body:
        raise BadMapping(f"A {name} tag names no column. {_nearest(name, '')}")
    return PascalCase(parse_operand(body, has_item)) if name == "PascalCaseIdentifier" else parse_data(body, has_item)
