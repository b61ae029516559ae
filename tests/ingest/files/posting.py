"""Files on their way to a real Meadow. Those in `inputs` are made up."""

import json
from pathlib import Path

INPUTS = Path(__file__).with_name("inputs")


def mapped(name):
    return {"Mappings": {"m": json.loads((INPUTS / f"{name}.mapping.json").read_text())}}


def upload(bridge, entity, name, content=None, **params):
    file = (name, (INPUTS / name).read_bytes() if content is None else content)
    return bridge.http.post(f"{bridge.entity(entity)}/records", files={"file": file}, params=params)


def load(bridge, entity, name, content=None, **params):
    """The reply, and the problems of the run that follows."""
    response = upload(bridge, entity, name, content, **params)
    assert response.status_code == 202, response.text
    return response.json(), bridge.problems(bridge.run())


def told(found):
    return sorted(problem["code"] for problem in found)


def columns(meadow, entity, *names):
    rows = sorted(meadow.rows(entity), key=lambda row: row[f"GUID{entity}"])
    return [tuple(None if row[name] is None else str(row[name]) for name in names) for row in rows]
