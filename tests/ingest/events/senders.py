"""Requests as each sender signs them, and the configurations of the manual's recipes."""

import base64
import hashlib
import hmac
import json
import re
import time
from datetime import UTC, datetime

import stripe
import svix

from tests.lab.bridge import ROOT


def recipe(title, language="json"):
    pages = ((ROOT / "docs" / page).read_text() for page in ("reference/recipes.md", "how-to/nightly-export.md"))
    section = "".join(pages).split(f"# {title}\n")[1]
    block = re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]
    return json.loads(block) if language == "json" else block


def _mac(secret, text):
    return hmac.digest(secret.encode(), text.encode(), hashlib.sha256)


def by_svix(secret, body, message_id="msg_1", age=0, prefix="svix"):
    stamp = int(time.time()) - age
    signature = svix.Webhook(secret).sign(message_id, datetime.fromtimestamp(stamp, UTC), body)
    return {f"{prefix}-id": message_id, f"{prefix}-timestamp": str(stamp), f"{prefix}-signature": signature}


def by_stripe(secret, body, message_id=None, age=0):
    return {"Stripe-Signature": stripe.WebhookSignature.generate_signature_header(body, secret, int(time.time()) - age)}


def by_shopify(secret, body, message_id="1"):
    return {"X-Shopify-Hmac-Sha256": base64.b64encode(_mac(secret, body)).decode(), "X-Shopify-Webhook-Id": message_id}


def by_github(secret, body, message_id="1"):
    return {"X-Hub-Signature-256": f"sha256={_mac(secret, body).hex()}", "X-GitHub-Delivery": message_id}


def by_hubspot(secret, body, message_id=None, age=0, url="https://bridge.example.com/v1/systems/default/events"):
    stamp = str(int((time.time() - age) * 1000))
    signature = base64.b64encode(_mac(secret, f"POST{url}{body}{stamp}")).decode()
    return {"X-HubSpot-Signature-v3": signature, "X-HubSpot-Request-Timestamp": stamp}


def send(bridge, body, headers=None, status=202, **params):
    text = body if isinstance(body, str | bytes) else json.dumps(body)
    headers = {"Content-Type": "application/json", **(headers or {})}
    reply = bridge.http.post(f"/v1/systems/{bridge.system}/events", content=text, headers=headers, params=params)
    assert reply.status_code == status, reply.text
    return reply.json()


def tally(reply):
    counts = {name: reply.get(name) for name in ("accepted", "ignored", "stale", "removed", "held")}
    return {name: count for name, count in (counts | {"rejected": len(reply["rejected"])}).items() if count}


def table(meadow, entity, *columns):
    """The live rows by key. A column that holds a parent's ID shows the parent's key."""

    def keys(name):
        return {row[f"ID{name}"]: row[f"GUID{name}"].partition(f"-E-{name}-")[2] for row in meadow.rows(name)}

    parents, own = {column: keys(column[2:]) for column in columns if column.startswith("ID")}, keys(entity)
    rows = [row for row in meadow.rows(entity) if not row.get("Deleted")]
    assert len({row[f"GUID{entity}"] for row in rows}) == len(rows)
    return {
        own[row[f"ID{entity}"]]: tuple(
            parents[name].get(row[name]) if name in parents else row[name] for name in columns
        )
        for row in rows
    }
