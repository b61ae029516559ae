"""Signs that a table's cell is not what its author meant."""

import re
import unicodedata

from app.records.codes import Code
from app.records.options import ColumnFormat
from app.records.problems import Problem, quoted

_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
DAY_AND_MONTH = re.compile(rf"[0-9]{{1,2}}-({_MONTHS})|({_MONTHS})-[0-9]{{2}}|[0-9]{{2}}[.,] [a-z]{{3}}", re.IGNORECASE)
_KEY_DAMAGE = re.compile(
    r"(?P<blanks>[\s\u200b\ufeff].*|.*[\s\u200b\ufeff])"
    r"|(?P<exponent>[0-9]([.,][0-9]+)?E\+[0-9]+|[0-9][.,][0-9]+E[0-9]+)"
    r"|(?P<grouped>[1-9][0-9]{0,2}([,'\u2019\xa0\u202f][0-9]{3})+)"
    r"|(?P<fraction>[0-9]+[.,]0+)"
    rf"|(?P<date>{DAY_AND_MONTH.pattern})"
    r"""|(?P<escape>'[0-9]+|=".*")""",
    re.DOTALL | re.IGNORECASE,
)
_CAUSES = {
    "blanks": "has a blank at its start or end",
    "exponent": "looks like a long number that a spreadsheet has shortened",
    "grouped": "looks like a number that was given thousands separators",
    "fraction": "looks like a whole number that was given decimal places",
    "date": "looks like a code that a spreadsheet has taken for a date",
    "escape": "has the marks by which a spreadsheet keeps a number as text",
}
_INESSENTIAL = re.compile(r"""[ \t\r\n\xa0\xad\u200b_!?"'`\u2018-\u201f)]+|[-.,:;/(\u2010-\u2015](?![0-9$£€])""")


def key_damage(name: str, text: str, form: ColumnFormat) -> str | None:
    """Return a doubt's text. If that is allowed, the key is used as it stands, since stored rows may have it."""
    spelled = text.replace(".", ",") if form.decimal_mark == "," else text  # There, a point separates thousands.
    if not text.strip() or not (found := _KEY_DAMAGE.fullmatch(spelled)):
        return None
    cause = next(cause for kind, cause in _CAUSES.items() if found[kind])
    return (
        f"The key in {name} is {quoted(text)}, which {cause}, and so may name another row than was meant. "
        "Correct it in the file, and keep that column as text."
    )


def is_settled(problem: Problem, form: ColumnFormat) -> bool:
    """A field's options can say how a percentage or a point is meant, and then it is no doubt."""
    if problem.code == Code.DOUBTFUL_NUMBER:
        return form.states_separators
    return problem.code == Code.PERCENT_CELL and form.divide is not None


def gist(text: str) -> str:
    """Texts that differ only in case, blanks or punctuation have one gist. Signs and points of numbers count."""
    return _INESSENTIAL.sub("", unicodedata.normalize("NFC", text)).casefold()
