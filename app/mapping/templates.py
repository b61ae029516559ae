"""Templates: text with tags, compiled once."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from app.mapping.addresses import Address
from app.mapping.errors import BadMapping
from app.mapping.reports import Notes
from app.mapping.tags import Data, Operand, PascalCase, Tag, parse_data, parse_operand
from app.records.doubts import key_damage
from app.records.jsonio import Record
from app.records.problems import quoted

# While it is mapped, a row holds a solver's item, the item of `Each` and the request's headers under these names.
UNIQUENESS, ITEM, HEADERS = "_GUIDUniqueness", "_Item", "_Headers"

# A name that meadow-integration does not know stays as text there too. One that it knows would give other values here.
_UNSUPPORTED = (
    "DEJS|DJ|DT|DVBK|DWAF|DWTF|DataEncodeJavascriptString|DataJson|DataTree|DataValueByKey|DataWithAbsoluteFallback|"
    "DataWithTemplateFallback|DateFormat|DateOnlyFormat|DateOnlyYMD|DateTimeFormat|DateTimeYMD|DateYMD|Digits|Dollars|"
    "E|Entity|HCE|HCS|HtmlCommentEnd|HtmlCommentStart|J|JU|Join|JoinUnique|LS|LV|LVT|LogStatement|LogValue|"
    "LogValueTree|NE|NotEmpty|PJU|PluckJoinUnique|RN|RNS|RandomNumber|RandomNumberString|S|SBR|Solve|"
    "SolveByReference|T|TBDA|TBR|TBT|TFA|TFM|TIf|TIfAbs|TS|TSFM|TSWP|TVS|Template|TemplateByDataAddress|"
    "TemplateByReference|TemplateByType|TemplateFromAddress|TemplateFromMap|TemplateIf|TemplateIfAbsolute|"
    "TemplateSet|TemplateSetFromMap|TemplateSetWithPayload|TemplateValueSet|V|VRS|View|ViewRetainingScope"
)
_OPENING = re.compile(rf"\{{~(?:(D|Data|PascalCaseIdentifier|{_UNSUPPORTED}):|(Breakpoint|Pict|P|p)(?=~\}}))")
_LONGEST = 10_000
_ITEM_ROOT = re.compile(r"(^|\(\s*)Item\b")
_HEADERS_ROOT = re.compile(r"(^|\(\s*)Headers(\.[\w-]+)")


class Guid(NamedTuple):
    """`origin` holds the values that went into it, or is None where no other values could give the same text."""

    text: str
    origin: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class Template:
    """One literal stands before each tag, and one at the end."""

    literals: tuple[str, ...]
    tags: tuple[Tag, ...]

    def text(self, row: Record, notes: Notes) -> str:
        return self._joined([tag.text(row, notes) for tag in self.tags])

    def is_null(self, row: Record) -> bool:
        return any(tag.operand.address.is_null(row) for tag in self.tags)

    def reads(self, column: str) -> bool:
        return any(column in tag.operand.address.columns for tag in self.tags)

    def absent(self, row: Record) -> list[Address]:
        """The addresses that the row lacks, and that have no default."""
        lacked = (tag for tag in self.tags if tag.operand.address.is_absent(row))
        return [tag.operand.address for tag in lacked if not (isinstance(tag, Data) and tag.has_other_value(row))]

    def guid(self, row: Record, notes: Notes) -> Guid:
        """meadow-integration's text wherever that could identify a row, since stored rows have it."""
        pieces = [tag.piece(row, notes) for tag in self.tags]
        text = right = self._joined([piece.right for piece in pieces])
        if any(piece.right != piece.js for piece in pieces):
            js = self._joined([piece.js for piece in pieces])
            if js and not all(piece.is_misread for piece in pieces):
                text = js
                detail = f"The GUID would rightly be {quoted(right)}, but is {quoted(js)} as in meadow-integration"
                notes.warn("damaged_guid", f"{detail}, so that stored rows still match.{self._remedy()}")
            elif js:
                detail = (
                    f"The GUID is {quoted(right)}. meadow-integration misread the column's name, and gave every row"
                )
                notes.warn("repaired_guid", f"{detail} {quoted(js)}.")
        for tag, piece in zip(self.tags, pieces, strict=True) if notes.is_table else ():
            is_cell = isinstance(tag, Data) and tag.operand.address.name != UNIQUENESS
            if is_cell and (damage := key_damage(tag.operand.address.name, piece.right, notes.format)):
                notes.warn("doubtful_key", damage)
        origin = tuple(piece.source.strip() for piece in pieces)
        if text and pieces and not any(origin):
            notes.warn("empty_key", f"The values for the GUID are empty, so all such rows share {quoted(text)}.")
        is_plain = len(pieces) == 1 and isinstance(self.tags[0], Data) and text == right
        return Guid(text, None if is_plain else origin)

    def _joined(self, texts: list[str]) -> str:
        literals = self.literals
        if len(texts) == 1:
            return literals[0] + texts[0] + literals[1]
        return literals[0] + "".join(map(str.__add__, texts, literals[1:]))

    def _remedy(self) -> str:
        bare = next((tag.operand.address.name for tag in self.tags if not tag.operand.is_rooted), None)
        return f" To use the column, write {quoted(f'Record.{bare}')} in the tag." if bare else ""


def column_template(prefix: str, name: str) -> Template:
    """For the implicit layer, where a column's name is not an address and may hold any character."""
    is_misread = bool(re.search(r"[.:\[(]", name))
    return Template((prefix, ""), (Data(Operand(Address(() if is_misread else (name,), name))),))


def parse_template(text: str, *, has_item: bool = False) -> Template:
    if len(text) > _LONGEST:
        raise BadMapping(f"The template has {len(text):,} characters; the limit is {_LONGEST:,}.")
    literals: list[str] = []
    tags: list[Tag] = []
    at = 0
    while (opening := _OPENING.search(text, at)) and (end := text.find("~}", opening.end())) >= 0:
        literals.append(text[at : opening.start()])
        body = text[opening.end() : end].strip()
        tags.append(_parse_tag(opening[1] or opening[2], within_row(body, has_item=has_item)))
        at = end + 2
    return Template((*literals, text[at:]), tuple(tags))


def within_row(text: str, *, has_item: bool) -> str:
    """With addresses that start at Item or Headers spelled as the row holds them."""
    text = _HEADERS_ROOT.sub(lambda found: f"{found[1]}Record.{HEADERS}{found[2].lower()}", text)
    return _ITEM_ROOT.sub(rf"\1Record.{ITEM}", text) if has_item else text


def _parse_tag(name: str, body: str) -> Tag:
    if name in ("D", "Data"):
        return parse_data(body)
    if name == "PascalCaseIdentifier":
        return PascalCase(parse_operand(body))
    raise BadMapping(f"The tag {name} is not supported. The tags are D, Data and PascalCaseIdentifier.")
