"""A few records of a bad file look sound by themselves, so they stay held while the rest of that file does."""

from collections import Counter

from app.delivery.survey.scope import Scope
from app.records.holds import FEW
from app.records.incoming import NO_ORIGIN
from app.store.buffer import holds


async def survey_repeats(scope: Scope) -> None:
    if not (scope.entity.waiting and (still_held := await scope.read(holds.counts, scope.entity))):
        return
    repeats = Counter[str]()
    async for page in scope.pages(holds.IS_REPEAT):
        repeats.update(code for record in page for code in {old.code for old in (record.origin or NO_ORIGIN).lifted})
    # A few records that are left over from a bad file say nothing against a whole new one.
    if codes := {code for code, count in repeats.items() if still_held[code] > max(FEW - count, count // 5)}:
        async for page in scope.pages(holds.IS_REPEAT):
            lifted = ((record, doubt) for record in page for doubt in (record.origin or NO_ORIGIN).lifted)
            await scope.hold((record, doubt) for record, doubt in lifted if doubt.code in codes)
