"""The page of sickbay events --html, opened as a file."""

import json

import pytest
from browser import HOSTILE

from harness import REPO, sickbay, wait_until

LOG = REPO / "tests/cases/events/cluster.events"
IDLE = "Compute Fleet Idle Time"
PROVISIONING = "Instance Provisioning Errors"


@pytest.fixture
def save(browser, tmp_path):
    def run(*args, log=LOG):
        page = tmp_path / "page.html"
        assert sickbay("events", "--html", page, log, *args).code == 0
        browser.open(page.as_uri())
        return page.as_uri()

    return run


def test_it_draws_the_sample_and_asks_for_nothing(browser, save):
    url = save()
    titles = browser.texts(".panels h2")
    assert titles[:4] == [PROVISIONING, "Unhealthy Instance Errors", "Custom Action Errors", IDLE]
    assert browser.count(".chart canvas") == len(titles)
    legend = browser.texts(".legend li")
    assert {"VcpuLimitErrors121", "MaxDynamicNodeIdleTime (maximum)12.5 min"} <= set(legend)
    drawn = browser.chart(PROVISIONING, "return chart.data.slice(1)")
    assert sum(max(value or 0 for value in bar) for bar in zip(*drawn, strict=True)) == 160
    assert [browser.chart(title, "return chart.scales.y.min") for title in titles] == [0] * 7
    assert browser.requests() == [url]


def test_each_panel_links_to_its_troubleshooting(browser, save):
    save()
    for title in browser.texts(".panels h2"):
        browser.click(f'[aria-label="{title}"] a')
        assert browser.texts(":target h3") == [title]


def test_the_scale_down_line_is_shaded_below_and_above_even_past_the_data(browser, save):
    save("--set", "events.scaledown_idle=1h")
    script = """const pixel = (idle) => [...chart.ctx.getImageData(
        chart.bbox.left + chart.bbox.width - 3, chart.valToPos(idle, "y", true), 1, 1).data];
        return [pixel(3300), pixel(3900)]"""
    below, above = browser.chart(IDLE, script)
    assert below[1] > max(below[0], below[2]), "green"
    assert above[2] > max(above[0], above[1]), "blue"


def test_with_no_events_the_optional_parts_are_left_out(browser, save):
    save(log="/dev/null")
    assert "Custom Action Errors" not in browser.texts(".panels h2")
    assert "GpuHealthCheckFailures" not in browser.find("main").text
    assert browser.count(".nothing") == 6


def test_an_operators_text_stays_text(browser, save):
    rows = [{"name": HOSTILE, "panel": HOSTILE, "pattern": "{ $.level = ERROR }"}]
    save("--set", f"events.metrics={json.dumps(rows)}")
    assert browser.texts(".panels h2")[-1] == browser.texts(".legend span")[-1] == HOSTILE


def test_dragging_zooms_a_chart(browser, save):
    save()
    span = "return chart.scales.x.max - chart.scales.x.min"
    whole = browser.chart(IDLE, span)
    browser.drag_across(IDLE)
    assert browser.chart(IDLE, span) < whole / 2


def test_it_follows_the_systems_dark_theme(browser, save):
    save()
    light = browser.style("body", "background-color")
    browser.prefer("dark")
    wait_until(lambda: browser.style("body", "background-color") != light, timeout=10)
    assert browser.count(".chart canvas") == 7
