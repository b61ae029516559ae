"""A run's plan: its entities in order, each with what it takes. The plan is stored, so that the run can resume."""

from collections.abc import Callable

from app.store import Connection, entities
from app.store.entities import Entity
from app.store.runs import problems, progress
from app.store.runs.claims import Claim
from app.store.runs.progress import EntityProgress

Plan = list[tuple[Entity, EntityProgress]]
MakeSteps = Callable[[Connection, list[Entity]], list[EntityProgress]]


def plan_entities(connection: Connection, claim: Claim, make_steps: MakeSteps) -> Plan:
    """`make_steps` gets the system's entities that the run's request covers, unless the run has a plan already."""
    known = {entity.name: entity for entity in entities.of_system(connection, claim.system)}
    if not (steps := earlier_steps(connection, claim)):
        steps = make_steps(connection, [entity for entity in known.values() if claim.request.covers(entity.name)])
        progress.plan(connection, claim.run_id, steps)
    return [(known[step.entity], step) for step in steps]


def earlier_steps(connection: Connection, claim: Claim) -> list[EntityProgress]:
    """A dry run starts again, since what it would have written is lost. A plain reconcile would write nothing."""
    if claim.request.dry_run and (claim.request.kind != "reconcile" or claim.request.repair):
        progress.clear(connection, claim.run_id)
        problems.clear(connection, claim.run_id)
    return progress.of_runs(connection, [claim.run_id]).get(claim.run_id, [])
