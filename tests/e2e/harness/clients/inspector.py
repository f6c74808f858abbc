"""The parts of the inspector's page, by their roles and names."""

from playwright.sync_api import Locator, Page

from harness.served import TOKEN, Served


def visit(page: Page, server: Served, place: str = "session=job"):
    page.goto(f"{server.url}/#{place}&token={TOKEN}")


def region(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def press(within: Page | Locator, name: str):
    within.get_by_role("button", name=name, exact=True).click()


def status(page: Page) -> Locator:
    return page.get_by_role("status", name="Status")


def answer(page: Page) -> Locator:
    return page.get_by_role("group", name="Answer")


def rows(page: Page) -> Locator:
    return page.get_by_role("listbox", name="Turns").get_by_role("option")


def tab(page: Page, name: str) -> Locator:
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel", name=name)


def listed(page: Page) -> Locator:
    return page.get_by_role("navigation").get_by_role("listitem")


def say(page: Page, message: str):
    page.get_by_label("Message", exact=True).fill(message)
    press(page, "Send")
