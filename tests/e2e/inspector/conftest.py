"""Tabs of Chromium. A test fails if one throws, breaks its policy or asks another server."""

import pytest
from playwright.sync_api import Page, expect

from harness.clients.browser import chromium, find_chromium
from harness.gate import PATIENCE


@pytest.fixture(scope="module")
def faults():
    return []


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    with chromium() as launched:
        yield launched


def open_window(browser, faults) -> Page:
    """It serves all tests of a file, since opening it costs more than most of them do."""

    def note_message(said):
        if "Failed to load" not in said.text:  # Chromium says that of each refusal by the API.
            faults.append(said.text)

    def note_request(sent):
        if "//127.0.0.1:" not in sent.url:
            faults.append(sent.url)

    page = browser.new_page(reduced_motion="reduce")
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", lambda fault: faults.append(str(fault)))
    page.on("console", note_message)
    page.on("request", note_request)
    return page


@pytest.fixture(scope="module")
def window(browser, faults):
    return open_window(browser, faults)


@pytest.fixture(scope="module")
def other_window(browser, faults):
    return open_window(browser, faults)


def lend(window: Page, faults):
    faults.clear()
    window.set_viewport_size({"width": 1100, "height": 700})
    yield window
    window.unroute_all(behavior="ignoreErrors")
    if window.url != "about:blank":
        window.evaluate("sessionStorage.clear()")  # A later server may get the same port.
        window.goto("about:blank")
    assert faults == []


@pytest.fixture
def page(window, faults):
    yield from lend(window, faults)


@pytest.fixture
def other_page(other_window, faults):
    yield from lend(other_window, faults)
