"""Records are fitted to the schema, and once they are linked, shown to the hooks and hashed."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version

from msgspec.structs import replace

from app.delivery.locate.finder import RowFinder
from app.delivery.model.hooks import HookCall, Hooks
from app.delivery.model.values import Drafted, Linked, Marshaled, Result, Taken
from app.delivery.threads import in_thread
from app.records.identity.keys import addressed_guid
from app.records.jsonio import Record, decode, digest, encode
from app.records.options import AdapterOptions
from app.records.problems import BadRecord, Problem
from app.records.schema import Column
from app.records.values.marshaling import Marshaler
from app.records.values.matching import MatchRules
from app.records.values.nulls import NULL_WORD

_RELEASE = version("meadow-bridge")


def hash_of(url: str, values: Record) -> str:
    """The URL is part of the hash, since what another server confirmed does not count."""
    return digest(url.encode() + encode(values))


class PageMarshaler:
    def __init__(
        self,
        finder: RowFinder,
        options: AdapterOptions,
        rules: MatchRules,
        hooks: Hooks,
        matched_on: Iterable[Sequence[Column]],
    ) -> None:
        self._rule, self._rules, self._hooks = finder.rule, rules, hooks
        match_columns = {column.name for columns in matched_on for column in columns}
        self._marshaler = Marshaler(finder.schema, options, match_columns)
        self._url = finder.session.url
        # A record with no hook and no reference marshals the same under the same release, schema and options.
        # So this, with the digest of the record's text, is enough to know that it is unchanged.
        inputs = [_RELEASE, finder.session.url, finder.schema.document, options.model_dump(exclude={"marshal_hook"})]
        self._settings_digest = digest(encode(inputs))[:12]
        self.repeat_prefix = None if hooks else self._settings_digest

    def draft(self, records: Iterable[Taken]) -> tuple[list[Drafted], list[Result]]:
        drafted, failed = [], []
        for taken in records:
            if taken.is_delete:
                drafted.append(Drafted(taken, {}))
                continue
            try:
                draft = self._marshaler.draft(decode(taken.text), taken.inherited, taken.origin.habits)
                drafted.append(Drafted(taken, draft.values, draft.references, draft.warnings))
            except BadRecord as bad:
                failed.append(taken.failed(bad))
        return drafted, failed

    def with_blanks(self, records: Iterable[Marshaled]) -> list[Marshaled]:
        """Only records that are to be sent need this, and only where a row may exist."""
        return [
            replace(record, blanks=self._blanks(record)) if record.taken.entry or self._may_match(record) else record
            for record in records
        ]

    def _may_match(self, record: Marshaled) -> bool:
        return bool(self._rules.columns or self._rules.system or record.taken.row_guid)

    def _blanks(self, record: Marshaled) -> frozenset[str]:
        """A column that a hook has filled is no blank."""
        values = record.values.items()
        empty = frozenset(name for name, value in values if not value or str(value).isspace() or value == NULL_WORD)
        if not empty:
            return empty
        return empty & self._marshaler.blank_columns(decode(record.taken.text), record.taken.inherited)

    async def finish(
        self, records: Sequence[Linked], guids: Mapping[str, str] | None = None
    ) -> tuple[list[Marshaled], list[Result]]:
        """A hook sees its key's GUID in `guids`, or else the one that the key has or is likely to get."""
        calls, failures = dict[str, HookCall](), dict[str, Problem]()
        if self._hooks:
            calls, failures = await in_thread(self._hook_calls, records, guids or {})
            failures |= await self._hooks.run(list(calls.values()))
        return await in_thread(self._finish, records, calls, failures)

    def _hook_calls(
        self, records: Sequence[Linked], guids: Mapping[str, str]
    ) -> tuple[dict[str, HookCall], dict[str, Problem]]:
        calls, failures = {}, {}
        for linked in records:
            taken, key = linked.taken, linked.taken.key
            if taken.is_delete or not self._hooks.apply_to(key):
                continue
            try:
                guid = guids.get(key) or (taken.entry.guid if taken.entry else self._rule.preferred(key))
                calls[key] = HookCall(key, guid, taken.text, self._marshaler.for_hook(guid, linked.values))
            except BadRecord as bad:
                failures[key] = bad.problem
        return calls, failures

    def _finish(
        self, records: Sequence[Linked], calls: Mapping[str, HookCall], failures: Mapping[str, Problem]
    ) -> tuple[list[Marshaled], list[Result]]:
        marshaled, failed = [], []
        for linked in records:
            if problem := failures.get(linked.taken.key):
                failed.append(linked.taken.result("failed", problem))
                continue
            try:
                marshaled.append(self._marshaled(linked, calls.get(linked.taken.key)))
            except BadRecord as bad:
                failed.append(linked.taken.failed(bad))
        return marshaled, failed

    def _marshaled(self, linked: Linked, call: HookCall | None) -> Marshaled:
        taken, values, warnings = linked.taken, linked.values, linked.warnings
        if call:
            values, more = self._marshaler.refitted(call.guid, values, call.values)
            warnings = [*warnings, *(problem for problem in more if problem not in warnings)]
        if taken.is_strict:
            taken.refuse_if_strict((*warnings, *taken.warnings))
        values_hash = repeat_digest = None
        # Other keys of ours may write a row that is addressed by its GUID, so a hash would prove nothing about it.
        if not (taken.is_delete or linked.needs_patch) and addressed_guid(taken.key) is None:
            values_hash = hash_of(self._url, self._rules.writable_part(values))
            # Any other record gets a digest too, which never skips it, but shows that this text is kept already.
            is_plain = self.repeat_prefix and not linked.has_references
            repeat_digest = ("" if is_plain else "!") + self._settings_digest + digest(taken.text.encode())
        return Marshaled(linked, values, warnings, values_hash, repeat_digest, call.guid if call else None)
