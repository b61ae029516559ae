"""Other programs' error messages, made fit for a log or a reply."""

import re
from collections.abc import Iterable

from app.records.problems import storable

# A statement holds the values of other records, and so does the text that a syntax error quotes.
# A message may also just name a kind of statement, as in "cannot execute UPDATE in a read-only transaction".
_SQL = re.compile(
    r"(\b(SELECT|INSERT INTO|UPDATE|DELETE FROM|CREATE TABLE|ALTER TABLE)\s(?!in a |command denied|FOR |CASCADE)"
    r"|\bnear ['\"]).*"
)
_LONGEST = 300


def fit_to_show(message: object, secrets: Iterable[str | None]) -> str:
    """Reduce a message to one short line, with no stack, SQL or secret."""
    text = str(message)
    for secret in filter(None, secrets):
        # A very short secret is hidden only as a whole word, or it would blot out letters all over the message.
        if len(secret) >= 4:
            text = text.replace(secret, "***")
        else:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return storable(_SQL.sub("", text.partition("\n")[0]).strip()[:_LONGEST])
