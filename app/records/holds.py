"""A record with a doubt is held until someone allows that doubt's code, or a sound post replaces it."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator

from app.records.codes import Code
from app.records.problems import Problem, quoted

DELETE_DOUBTS = frozenset({Code.DELETES_HELD, Code.SNAPSHOT_CUT, Code.RENUMBERED, Code.HAS_CHILDREN})
# These are found in many records together, and not in one.
SURVEY_DOUBTS = frozenset({Code.MASS_CLEAR, Code.DOUBTFUL_CHANGE, Code.RENUMBERED, Code.ALREADY_THERE})
FEW = 10  # A change to no more rows than this is never held for its size.
_USUAL_SHARE = 0.2


def _known(code: str) -> str:
    if Code(code) != code:
        near = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(code, list(Code), 1))
        raise ValueError(f"{quoted(code)} is no problem code.{near}")
    return code


def _split(given: list[str]) -> list[str]:
    return sorted({_known(code.strip()) for codes in given for code in codes.split(",")})


KnownCodes = Annotated[list[str], AfterValidator(_split)]  # An item may list several, with commas.


def usual_limit(mapped: int) -> int:
    """An ordinary night deletes, or blanks a column of, no more than this many of the mapped rows."""
    return max(FEW, int(_USUAL_SHARE * mapped))


def majority_limit(mapped: int) -> int:
    return max(FEW, mapped // 2)


def move_limit(mapped: int) -> int:
    """Values seldom turn up under other keys by chance, so even a small table has a limit."""
    return min(usual_limit(mapped), max(2, mapped // 2))


def delete_limit(mapped: int, fraction: float | None) -> int:
    return usual_limit(mapped) if fraction is None else int(round(fraction * mapped, 6))


def too_many_deletes(entity: str, count: int | None, mapped: int, fraction: float | None) -> Problem:
    limit = "ten, and more than a fifth" if fraction is None else f"MaxDeleteFraction ({fraction}) allows"
    share = "So many" if count is None else f"{count:,}"
    detail = f"{share} of the {mapped:,} mapped rows of {entity} would be deleted, which is more than {limit}."
    return Problem(Code.DELETES_HELD, detail)


def consent(allow: Iterable[str], allow_deletes: bool) -> frozenset[str]:
    """The new keys that were held with deletes go with them, or neither row would be left."""
    allowed = frozenset(allow).union(DELETE_DOUBTS if allow_deletes else ())
    return allowed if allowed.isdisjoint(DELETE_DOUBTS) else allowed | {Code.RENUMBERED}


def doubts_among(problems: Iterable[Problem], allowed: Collection[str]) -> list[Problem]:
    return [problem for problem in problems if problem.code.is_doubt and problem.code not in allowed]


def allow_command(codes: Iterable[str], system: str, entity: str) -> str:
    return f"meadow-bridge retry {entity} --system {system} --allow {','.join(dict.fromkeys(codes))}"


def how_to_allow(codes: Iterable[str], system: str, entity: str) -> str:
    return f"If it is right, run: {allow_command(codes, system, entity)}"


def reason_to_hold(doubts: Sequence[Problem], system: str, entity: str) -> Problem:
    """The first doubt is the cause that the buffer shows, and its command allows them all."""
    return replace(doubts[0], how_to_allow=how_to_allow((doubt.code for doubt in doubts), system, entity))
