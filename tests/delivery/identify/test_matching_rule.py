"""The central rule of matching. It is in the quick run, which leaves out `test_match_fields.py`."""

from tests.lab.bridge import counts
from tests.lab.typed_rows import BY_EMAIL, codes, customer, live, type_in


def test_a_key_takes_the_only_live_row_with_its_values_and_never_guesses(serve, lab):
    type_in(lab, "Customer", *({"Email": email, "Name": "typed"} for email in ("ADA@x", "twice@x", "twice@x")))
    bridge = serve(**BY_EMAIL)
    emails = {"ada": "ada@x", "second ada": "ada@x", "twice": "twice@x", "new": "new@x"}

    run = bridge.deliver("Customer", [customer(key, email, Name=key) for key, email in emails.items()])

    assert counts(run) == {"updated": 1, "created": 1, "failed": 2}
    assert codes(bridge, run) == [("second ada", "match_taken"), ("twice", "ambiguous_match")]
    assert live(lab, "Name") == [("ada",), ("typed",), ("typed",), ("new",)]
