"""What a kind of Meadow server can take, and how its database words an error. Each client has its own."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class ServerTraits:
    """The defaults are those of meadow-endpoints 4 on MySQL or MariaDB, behind a common proxy."""

    page_size: int = 250  # Meadow's own default, which no server is likely to cap.
    list_values: int = 240  # In one filter. Below `page_size`, so that a full page shows that rows were left out.
    list_bytes: int = 7000  # Proxies often stop at a URL of 8,000 bytes,
    body_bytes: int = 900_000  # and at a body of 1 MB.
    column_bytes: int = 2000  # The part of `list_bytes` that may go to the names of columns.
    unstorable_text_codes: tuple[str, ...] = ("ER_CANT_AGGREGATE", "ER_IMPOSSIBLE_STRING")
    hang_up_codes: tuple[str, ...] = ("ECONNRESET", "EPIPE", "PROTOCOL_CONNECTION_LOST")
    # These describe the database or the way to it, and say nothing about the record.
    outage_codes: re.Pattern[str] = re.compile(
        r"E[A-Z_]*(CONN|PIPE|TIME|HOST|NET|FOUND|AGAIN)[A-Z]*|PROTOCOL_.*|POOL_.*"
        r"|ER_.*(LOCK|CONNECTION|CON_COUNT|SHUTDOWN|INTERRUPTED|TIMEOUT|READ_ONLY|PREVENTS_STATEMENT|FULL|MEMORY"
        r"|RESOURCES|DENIED|NO_SUCH_TABLE|BAD_DB|CRASHED|GET_ERRNO|DURING_COMMIT).*"
    )
    named_column: re.Pattern[str] = re.compile(r"(?:[Cc]olumn|key|Field) (?:`[^`]*`\.)*['`](?:\w+\.)?(\w+)['`]")
