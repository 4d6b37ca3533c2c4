import pytest
from browser import Browser


@pytest.fixture(scope="session")
def chromium():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(chromium):
    """No page may complain, or make an element of hostile text."""
    chromium.driver.get("about:blank")
    chromium.prefer("light")
    chromium.requests()
    chromium.complaints()
    yield chromium
    assert chromium.complaints() == []
    assert chromium.count("x-hostile") == 0
