"""Every code that a problem with a record can have. docs/codes.md says what each one means."""

from enum import StrEnum
from typing import Literal, Self

CodeClass = Literal["error", "doubt", "note"]


class Code(StrEnum):
    """An error cannot be written. A doubt may spoil data, so its record is held. A note tells of a right result."""

    code_class: CodeClass
    remedy: str

    def __new__(cls, name: str, code_class: CodeClass = "note", remedy: str = "") -> Self:
        code = str.__new__(cls, name)
        code._value_, code.code_class, code.remedy = name, code_class, remedy
        return code

    @classmethod
    def _missing_(cls, value: object) -> "Code":
        return cls.OTHER

    @property
    def is_doubt(self) -> bool:
        return self.code_class == "doubt"

    # Files and events
    BAD_QUOTING = "bad_quoting", "error", "Quote the whole cell, and double the quotes in it"
    CUT_SHORT = "cut_short", "error", "Send the whole file, or end its last line"
    ERROR_CELL = "error_cell", "error", "Mend its formula, or clear the cell"
    FORMULA_WITHOUT_RESULT = "formula_without_result", "error", "Open and save the workbook"
    HEADER_NOT_KEPT = "header_not_kept", "error", "Post the event again with that header"
    INVALID_JSON = "invalid_json", "error", "Write one whole record on each line"
    REPEATED_HEADER = "repeated_header", "error", "Remove the row"
    WRONG_WIDTH = "wrong_width", "error", "Correct the line, or the option widths"
    SURPLUS_CELLS = "surplus_cells", "error", "Quote cells that hold the delimiter"
    UNREADABLE_INPUT = "unreadable_input", "error", "Correct the sender's format"
    DOUBTFUL_ROW = "doubtful_row", "doubt", "Remove the row"
    LONG_NUMBER = "long_number", "doubt", "Store the column as text"
    PERCENT_CELL = "percent_cell", "doubt", "Set Divide to 0.01 or 1"
    SHORT_ROW = "short_row", "doubt", "Complete the row"
    UNNAMED_COLUMN = "unnamed_column", "doubt", "Name the column"
    ZEROS_BY_FORMAT = "zeros_by_format", "doubt", "Store the column as text"
    UNREAD_SOURCE = "unread_source", "note", "Give a mapping that From, if it should be read"
    NO_ROWS = "no_rows", "note", "Check the export, and the option sheet"
    NOTE_ROW = "note_row", "note", "Remove the row"
    STRAY_BLANKS = "stray_blanks", "note", "Remove the blanks"
    TOTAL_ROW = "total_row", "note", "Remove the row"

    # Mappings
    EMPTY_KEY = "empty_key", "doubt", "Use another GUIDTemplate"
    GUID_COLLAPSE = "guid_collapse", "doubt", "Use another GUIDTemplate"
    NOT_A_NUMBER = "not_a_number", "doubt", "Correct the value, or the options for numbers"
    OBJECT_ITEMS = "object_items", "doubt", "Read them with Each"
    UNEXPECTED_SHAPE = "unexpected_shape", "doubt", "Correct the template"
    UNSPLIT = "unsplit", "doubt", "Take the quote or apostrophe out of the value"
    DAMAGED_GUID = "damaged_guid", "note", "Use a key that both read alike"
    JSON_TEXT = "json_text", "note", "Read one of its members"
    MISSING_COLUMN = "missing_column", "note", "Correct the sender or the mapping"
    NO_ITEMS = "no_items", "note", "Check the row's list"
    NOT_APPLIED = "not_applied", "note", "Push the file with its mapping"
    OMITTED_FIELD = "omitted_field", "note", "Send the value, or give a default"
    REPAIRED_GUID = "repaired_guid", "note", "Check the row that meadow-integration made"
    UNMAPPED_FIELD = "unmapped_field", "note", "Map the field"

    # Records and values
    HOOK_ERROR = "hook_error", "error", "Correct the hook"
    INVALID_ENTITY = "invalid_entity", "error", "Use letters, digits and underscores"
    INVALID_KEY = "invalid_key", "error", "Give text or a number"
    INVALID_MERGE = "invalid_merge", "error", "Name two different keys that are still in use"
    INVALID_TEXT = "invalid_text", "error", "Send whole characters"
    INVALID_VALUE = "invalid_value", "error", "Correct the value, or the column's format"
    INVALID_VERSION = "invalid_version", "error", "Send versions of one kind"
    KEY_TOO_LONG = "key_too_long", "error", "Shorten it, or raise Limits.KeyLength"
    MISSING_KEY = "missing_key", "error", "Send the key, or set KeyFields"
    NOT_AN_OBJECT = "not_an_object", "error", "Send an object"
    NOT_SHARED = "not_shared", "error", "Name the row by its own key"
    RECORD_TOO_LARGE = "record_too_large", "error", "Split it, or raise Limits.RecordBytes"
    TOO_DEEP = "too_deep", "error", "Flatten it, or raise Limits.Nesting"
    TOO_LONG = "too_long", "error", "Shorten it, or widen the column"
    UNKNOWN_COLUMN = "unknown_column", "error", "Correct the name"
    DECIMAL_POINT = "decimal_point", "doubt", "Correct the value, or DecimalSeparator"
    DOUBTFUL_CHANGE = "doubtful_change", "doubt", "Export the file again"
    DOUBTFUL_DATE = "doubtful_date", "doubt", "Set DateFormat, or send the offset"
    DOUBTFUL_KEY = "doubtful_key", "doubt", "Correct it, and keep the column as text"
    DOUBTFUL_NUMBER = "doubtful_number", "doubt", "Set DecimalSeparator"
    MASS_CLEAR = "mass_clear", "doubt", "Send the values"
    NULL_TEXT = "null_text", "doubt", "Set NullValues"
    REPEATED_KEY = "repeated_key", "doubt", "Give each row its own key, or set OnBlank"
    UNVERSIONED = "unversioned", "doubt", "Send it with its version"
    DUPLICATE_FIELD = "duplicate_field", "note", "Send only one of them"
    RAW_ID = "raw_id", "note", "Send the parent's key"
    ROUNDED = "rounded", "note", "Round it, or widen the column"
    TRUNCATED = "truncated", "note", "Shorten it, or widen the column"
    UNKNOWN_FIELD = "unknown_field", "note", "Correct its name, or list it in ExtraFields"

    # Finding and linking rows
    AMBIGUOUS_MATCH = "ambiguous_match", "error", "Bind the key to one of the rows"
    GUID_CONFLICT = "guid_conflict", "error", "Retry, or correct the GUID"
    IDENTITY_CHANGED = "identity_changed", "error", "Put the option back"
    INVALID_GUID = "invalid_guid", "error", "Widen the column, or shorten the GUID"
    MATCH_PENDING = "match_pending", "error", "Run that system again"
    MATCH_TAKEN = "match_taken", "error", "Post it without the value, or bind it to another row"
    MISSING_REFERENCE = "missing_reference", "error", "Post the parent"
    NO_GUID_COLUMN = "no_guid_column", "error", "Add one in Meadow"
    NO_MATCH = "no_match", "error", "Create the row, or bind the key"
    UNKNOWN_ENTITY = "unknown_entity", "error", "Correct the name, whose case matters"
    UNKNOWN_SYSTEM = "unknown_system", "error", "Correct the option"
    UNUSABLE_GUID = "unusable_guid", "error", "Give the row a GUID of its own"
    ALREADY_THERE = "already_there", "doubt", "Set MatchFields"
    RENUMBERED = "renumbered", "doubt", "Send the old keys"
    GUID_CHANGED = "guid_changed", "note", "Check the rows that link to the old one"
    GUID_NOT_BOUND = "guid_not_bound", "note", "Bind the key"
    MATCH_MOVED = "match_moved", "note", "To follow it, forget the key and post again"
    MATCHED = "matched", "note", "Check the row"
    MERGED = "merged", "note", "Check the row"
    NOT_MATCHED = "not_matched", "note", "Check MatchFields"
    ROUNDED_KEY = "rounded_key", "note", "Check the row"

    # Sending and deleting
    CANNOT_RESTORE = "cannot_restore", "error", "Follow the detail, or restore the row in Meadow"
    HIDDEN_ROW = "hidden_row", "error", "Give our user the right to read it"
    REFUSED = "refused", "error", "Correct the record"
    UNMATCHED_REPLY = "unmatched_reply", "error", "Retry"
    DELETES_HELD = "deletes_held", "doubt", "Send all of the source's records"
    HAS_CHILDREN = "has_children", "doubt", "Delete its children, or link them to another parent"
    SNAPSHOT_CUT = "snapshot_cut", "doubt", "Send the whole file, or give expect"
    CHILDREN_LEFT = "children_left", "note", "Delete them, or link them to another parent"
    DELETES_OFF = "deletes_off", "note", "Set PerformDeletes"
    NOT_REMOVED = "not_removed", "note", "Delete or forget those keys"
    STILL_BUFFERED = "still_buffered", "note", "Send it with allow_deletes"
    STILL_WAITING = "still_waiting", "note", "Run with retry_waiting"
    UNCONFIRMED_WRITES = "unconfirmed_writes", "note", "Run a reconcile"

    # Reconcile, repair and revert
    CHANGED_SINCE = "changed_since", "error", "Revert with force"
    DUPLICATE_GUID = "duplicate_guid", "error", "Remove the other rows"
    ID_CHANGED = "id_changed", "error", "Run a repair"
    LINK_BROKEN = "link_broken", "error", "Run a repair"
    NOT_KEPT = "not_kept", "error", "Post the record again"
    ROW_DELETED = "row_deleted", "error", "Run a repair"
    ROW_EDITED = "row_edited", "error", "Run a repair"
    ROW_GONE = "row_gone", "error", "Run a repair"
    ROW_RESTORED = "row_restored", "error", "Run a repair"
    STRAY_ROW = "stray_row", "note", "Post its key, or delete the row"
    WITHDRAWN = "withdrawn", "note", "Post the record again if it was right"

    # Clone
    WRITE_REFUSED = "write_refused", "error", "Change the destination's column"
    CAPPED = "capped", "note", "Run again"
    COUNTS_DIFFER = "counts_differ", "note", "Run TrueUp, unless Meadow changed during the run"
    NO_CLOCK = "no_clock", "note", "Have Meadow send the header"

    # Any other
    OTHER = "other", "note", "Read the detail"
