"""All that differs between Meadow servers: how much they take at once, and how they and their databases word an error.

No one has to name a version. `ServerTraits` starts from what most servers take, and learns the rest from replies.
"""

import re
from dataclasses import dataclass
from hashlib import sha1

SHORT_SEGMENT = 100  # restify limits each segment of a path to this, unless the host raises it.
LONGER_SEGMENTS = (
    f"It takes at most {SHORT_SEGMENT} characters in a segment of a path. "
    "Have its host raise RestifyConfiguration.maxParamLength."
)

UNSTORABLE_TEXT_CODES = ("ER_CANT_AGGREGATE", "ER_IMPOSSIBLE_STRING", "22021", "22P05")
OVERWRITTEN_MARK = "__mdsd_"
HANG_UP_CODES = ("ECONNRESET", "EPIPE", "PROTOCOL_CONNECTION_LOST")
DUPLICATE = re.compile("Duplicate entry|unique constraint", re.IGNORECASE)
NAMED_COLUMN = re.compile(r"""(?:(?:[Cc]olumn|key|Field) (?:`[^`]*`\.)*['`"]|constraint failed: )(?:\w+\.)?(\w+)""")

# Releases 2 and 3 send every error as a 200, and tell these only by their words.
STATUS_BY_WORDS = {
    "must be authenticated": 401,
    "appropriately authenticated": 403,
    "UNAUTHORIZED ACCESS": 403,
    "Record not found": 404,
}
# They also answer a refused row with the row as it was sent, and this in its field Error.
ECHOED_REFUSAL = re.compile(r"Error (creating|updating|upserting) record: ?(Error in DAL \w+: )?(Error: )?")

# These describe the database or the way to it, and say nothing about the record.
_OUTAGE_CODES = re.compile(
    r"E[A-Z_]*(CONN|PIPE|TIME|HOST|NET|FOUND|AGAIN)[A-Z]*|PROTOCOL_.*|POOL_.*"  # Node and its drivers.
    r"|ER_.*(LOCK|CONNECTION|CON_COUNT|SHUTDOWN|INTERRUPTED|TIMEOUT|READ_ONLY|PREVENTS_STATEMENT|FULL|MEMORY"  # MySQL.
    r"|RESOURCES|DENIED|NO_SUCH_TABLE|BAD_DB|CRASHED|GET_ERRNO|DURING_COMMIT).*"
    r"|(08|25|28|3D|40|53|55|57|58)[0-9A-Z]{3}|42501|42P01"  # PostgreSQL.
    r"|SQLITE_(BUSY|LOCKED|READONLY|FULL|IOERR|CANTOPEN|NOMEM|CORRUPT).*"
)
_OUTAGE_WORDS = re.compile(
    r"--(super-)?read-only|READ ONLY transaction|Lock wait timeout|Deadlock found|is full$|Too many connections"
    r"|shutdown in progress|command denied|Table .* doesn't exist|Connection (lost|terminated)|ECONN|ETIMEDOUT|EPIPE"
)
_QUOTED_VALUE = re.compile(r"(?<=entry )'.*'|(?<=value: )'.*'")
_REMEDIES = {
    'column "Deleted" is of type boolean': "Meadow cannot delete or restore such rows. Make Deleted a SMALLINT.",
    "UNAUTHORIZED ACCESS": "Give the user that we log in as the right to do this.",
    "already exists!": "A row that Meadow does not show us has this GUID.",
}


def overwritten(row_id: int, column: str, value: object) -> str:
    """From meadow 2.0.37, a create that clashes with a deleted row's GUID or unique value puts this in its place."""
    return OVERWRITTEN_MARK + sha1(f"{row_id}:{column}:{value}".encode(), usedforsecurity=False).hexdigest()[:16]


def is_outage(code: str, cause: str) -> bool:
    """The words count only where there is no code, and never those of the record's own values."""
    return bool(_OUTAGE_CODES.fullmatch(code) if code else _OUTAGE_WORDS.search(_QUOTED_VALUE.sub("", cause)))


def remedy_for(cause: str) -> str | None:
    return next((remedy for words, remedy in _REMEDIES.items() if words in cause), None)


@dataclass
class ServerTraits:
    """Each run has its own traits for each entity, so that it notices when a host is reconfigured."""

    page_size: int = 250  # We ask for this many rows, but a host may cap its lists at fewer.
    longest_page: int = 0  # A page shorter than the longest seen so far was not cut by a cap.
    list_values: int = 240  # One filter lists at most this many values.
    list_bytes: int = 7000  # Proxies often stop at a URL of 8,000 bytes,
    body_bytes: int = 900_000  # and at a body of 1 MB.
    column_bytes: int = 2000  # This much of `list_bytes` may go to the names of columns.
    has_short_segments: bool = False

    def note_short_segments(self) -> None:
        self.has_short_segments, self.list_bytes, self.column_bytes = True, SHORT_SEGMENT // 2, SHORT_SEGMENT

    def room_for_values(self, other_conditions: int, columns: int) -> int:
        """The arguments and the result are in bytes."""
        if self.has_short_segments:
            return SHORT_SEGMENT - other_conditions
        return self.list_bytes - min(columns, self.column_bytes)
