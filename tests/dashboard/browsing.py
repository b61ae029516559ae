"""What an operator does on the page, and looks at."""

from playwright.sync_api import expect


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def card(page, name):
    return page.get_by_role("article", name=name, exact=True)


def cells(page, entity):
    return page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=entity, exact=True)).locator("td")


def find(page, text):
    page.get_by_role("searchbox").fill(text)
    page.get_by_role("searchbox").press("Enter")


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_label("API key").press("Enter")


def expect_run(page, title, state):
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    expect(page.get_by_role("main").get_by_role("status")).to_contain_text(state)


def poll(page):
    """Have the page ask the service now, as it does when its tab comes back into view."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def leave_trouble(bridge):
    """One delivered customer, one that failed, and an order that waits for a third."""
    bridge.post("Customer", [{"GUIDCustomer": "ada", "Name": "Ada"}, {"GUIDCustomer": "bob", "Active": "perhaps"}])
    bridge.post("Order", {"GUIDOrder": "o1", "GUIDCustomer": "cy"})
    return bridge.run()
