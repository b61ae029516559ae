"""A sender may give only the first page of a list, and says so beside it."""

from app.mapping.addresses import Address
from app.records.jsonio import Record
from app.records.options import loose_name

_MORE = {
    "hasmore",
    "hasnextpage",
    "more",
    "truncated",
    "istruncated",
    "next",
    "nextpage",
    "nextcursor",
    "nextrecordsurl",
}
_TOTALS = {"totalcount", "totalsize"}
_PAGING = {"pageinfo", "paging", "pagination"}


def is_cut_list(address: Address, row: Record) -> bool:
    holder, items = address.holder(row), address.read(row)
    if not (isinstance(holder, dict) and isinstance(items, list)):
        return False
    paging = (value for name, value in holder.items() if loose_name(name) in _PAGING and isinstance(value, dict))
    members = {loose_name(name): value for block in (holder, *paging) for name, value in block.items()}
    # At the top of a row, words such as "next" and "totalCount" rather tell of the parent itself.
    has_own_block = len(address.path) > 1
    if any(members.get(name) not in (None, False, "", "false") for name in (_MORE if has_own_block else ("hasmore",))):
        return True
    return has_own_block and any(type(total := members.get(name)) is int and total > len(items) for name in _TOTALS)
