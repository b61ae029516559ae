"""The words in a column's name, and whether two names mean the same."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA, LCSseq

Words = tuple[str, ...]

KEY_WORDS = ("id", "key", "uuid", "guid", "sku", "number", "code", "reference", "isbn")  # The likeliest is first.

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\d_A-Za-z]+|[#%]")
_SPELLINGS = {
    "address": "addr",
    "amount": "amt",
    "billing": "bill",
    "birth": "born birthday",
    "birth date": "dob birthdate dateofbirth",
    "category": "cat",
    "company": "organization organisation org",
    "customer": "cust",
    "date": "dt datetime timestamp",
    "department": "dept",
    "description": "desc descr",
    "email": "mail",
    "employee": "emp",
    "first name": "firstname fname forename givenname",
    "id": "identifier",
    "image": "img",
    "language": "lang",
    "last name": "lastname lname surname familyname",
    "manager": "mgr supervisor boss reportsto",
    "note": "comment remark",
    "number": "# no nr num nbr nummer",
    "percent": "% pct percentage",
    "person": "people",
    "phone": "tel telephone",
    "postal code": "postalcode postcode zip zipcode",
    "product": "prod",
    "publication": "pub published",
    "quantity": "qty",
    "reference": "ref",
    "shipping": "ship",
    "website": "homepage",
    "year": "yr",
}
_MEANING = {spelling: tuple(word.split()) for word, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_MEANING |= {word: (word,) for word in ("status", "address", "series", "news")} | {"email": ("email",)}
_FILLERS = {"is", "at", "on", "of", "the", "in"}
_RUN_TOGETHER = re.compile(r"(.{4,})(id|code|number|nummer|nr|name|date)")
_LIKE = 90


def spelled_words(name: str) -> list[str]:
    plain = "".join(sign for sign in unicodedata.normalize("NFKD", name) if not unicodedata.combining(sign))
    return [word.casefold() for word in _WORD.findall(re.sub(r"\b(ID|GUID)s\b", r"\1", plain))]


def singular(word: str) -> str:
    if word.endswith("ies"):
        return re.sub(r"(?<=..)ies$", "y", word)
    return re.sub(r"(?<=ss|sh|ch|.x)es$|(?<=..[^sui])s$", "", word)


@lru_cache(maxsize=4096)
def words(name: str) -> Words:
    """Abbreviations are spelled out, and plurals are singular."""
    left, found = spelled_words(name), list[str]()
    while left:
        taken = 2 if "".join(left[:2]) in _MEANING else 1
        word, left = "".join(left[:taken]), left[taken:]
        if word not in _MEANING and (joined := _RUN_TOGETHER.fullmatch(word)):
            word, left = joined[1], [joined[2], *left]
        found += _MEANING.get(word) or _MEANING.get(singular(word)) or [singular(word)]
    return tuple(word for word in found if word not in _FILLERS)


def is_same_word(first: str, second: str) -> bool:
    """One may lack its vowels or have a slip of spelling. `county` and `country` differ by a consonant, and are two."""
    short, long = sorted((first, second), key=len)
    if short == long or len(short) < 3 or short[0] != long[0] or not (short + long).isalpha():
        return short == long
    if not re.search("[aeiou]", short[1:]):
        ends = {_consonants(word.removesuffix("y"))[-1] for word in (short, long)}
        return LCSseq.similarity(short, long) == len(short) and len(ends) == 1
    is_slip = _consonants(short) == _consonants(long) or sorted(short) == sorted(long)
    return len(short) >= 5 and is_slip and OSA.distance(short, long) == 1


def _consonants(word: str) -> str:
    return re.sub(r"(.)\1+", r"\1", word[0] + re.sub("[aeiou]", "", word[1:]).replace("z", "s"))


def without(name: Iterable[str], others: Sequence[str]) -> Words:
    return tuple(word for word in name if not any(is_same_word(word, other) for other in others))


def are_same(first: Words, second: Words) -> bool:
    """The order of the words does not count, unless one name runs them together."""
    if not (first and second):
        return False
    return "".join(first) == "".join(second) or not (without(first, second) or without(second, first))


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """A near name is only a hint for a person."""
    spelled = {choice: " ".join(words(choice)) for choice in choices}
    found = process.extractOne(" ".join(words(name)), spelled, scorer=fuzz.token_set_ratio, score_cutoff=_LIKE)
    return found[2] if found else None
