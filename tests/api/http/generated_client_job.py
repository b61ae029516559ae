"""The main job, with a client that openapi-python-client has made. It prints what it saw, as JSON."""

import json
import sys

from bridge_client import Client
from bridge_client.api.events import list_events
from bridge_client.api.history import list_changes, list_history, list_run_records
from bridge_client.api.ingest import post_records
from bridge_client.api.records import discard_records, list_buffer, list_buffer_groups, list_guid_map, search_records
from bridge_client.api.runs import list_problem_groups, list_problems, list_runs, show_run, start_run
from bridge_client.api.systems import list_entities, list_systems, meadow_status
from bridge_client.models import Record, RunRequest

with Client(sys.argv[1], raise_on_unexpected_status=True) as client:
    customers = [Record.from_dict({"GUIDCustomer": "ada", "Name": "Ada"})]
    customers.append(Record.from_dict({"GUIDCustomer": "bob", "Active": "perhaps"}))
    posted = post_records.sync("default", "Customer", client=client, body=customers)
    dry = start_run.sync("default", client=client, body=RunRequest(dry_run=True))
    run = show_run.sync(start_run.sync("default", client=client).id, client=client, wait=30)
    order = Record.from_dict({"GUIDOrder": 1, "GUIDCustomer": "ada"})
    waited = post_records.sync("default", "Order", client=client, body=order, run=True, retry_failed=False, wait=30)
    pages = {
        "systems": list_systems.sync(client=client),
        "entities": list_entities.sync("default", client=client),
        "runs": list_runs.sync(client=client),
        "problems": list_problems.sync(run.id, client=client),
        "problem groups": list_problem_groups.sync(run.id, client=client),
        "run records": list_run_records.sync(run.id, client=client),
        "buffer": list_buffer.sync("default", "Customer", client=client),
        "buffer groups": list_buffer_groups.sync("default", "Customer", client=client),
        "map": list_guid_map.sync("default", "Customer", client=client),
        "search": search_records.sync("default", client=client, q="ada"),
        "history": list_history.sync("default", "Order", client=client),
        "changes": list_changes.sync("default", client=client),
        "events": list_events.sync("default", client=client),
    }
    seen = {
        "accepted": posted.accepted,
        "dry": dry.dry_run,
        "state": run.state.value,
        "outcome": waited.results[0].outcome.value,
        "answers": meadow_status.sync("default", client=client).servers[0].answers,
        "discarded": discard_records.sync("default", "Customer", client=client, code="invalid_value").discarded,
        "items": {name: len(page.items) for name, page in pages.items()},
    }
print(json.dumps(seen))
