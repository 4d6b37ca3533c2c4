"""The server's pages, as a person would click through them."""

from urllib.parse import parse_qs, urlsplit

import pytest
from browser import HOSTILE
from cluster import HOUR, ODD_NAME, Server, finding, heartbeat, sample_events, stall

from harness import wait_until

PAGES = ["", "page=node&name=n3", "page=stalls", "page=repairs"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server("--db", tmp_path_factory.mktemp("fleet") / "fleet.db") as server:
        server.post(sample_events())
        yield server


@pytest.fixture
def visit(browser, server):
    """Whatever the test then does, no request may leave the server."""
    yield lambda query="": browser.open(f"{server.url}?{query}")
    requests = browser.requests()
    assert requests and all(url.startswith(server.url) for url in requests), requests


def hours(text):
    """Rounded, because an open outage gets longer while the tests run."""
    return round(float(text))


def query(browser):
    return {
        key: value for key, (value,) in parse_qs(urlsplit(browser.driver.current_url).query).items()
    }


def test_the_overview_shows_the_clusters_state(browser, visit):
    visit()
    *counts, lost = browser.texts(".figure")
    assert (counts, hours(lost)) == (["40 of 42", "40 of 42", "1 of 4"], 6)
    assert "only findings count, not silent nodes" in browser.find(".tiles").text
    assert browser.count(".map a") == 42
    needs = {row[0]: row[1:4] for row in browser.rows("Needs a person now")}
    assert needs.keys() == {"n2", "n3", ODD_NAME}
    assert needs["n3"] == ["unhealthy", "GPU fell off the busReboot the node.", "reboot"]
    causes = {row[0]: (hours(row[1]), row[3]) for row in browser.rows("GPU-hours lost by cause")}
    assert causes["gpu.xid 79"] == (3, "2")
    assert "GpuFaults2" in browser.texts(".legend li")
    assert browser.count(".chart canvas") == 6
    assert browser.count(".simulated") == 0


def test_each_status_has_a_shape_of_its_own(browser, visit):
    visit()
    shapes = {
        tuple(
            browser.style(f".map [data-status={status}]", key)
            for key in ("clip-path", "border-radius")
        )
        for status in ("healthy", "degraded", "unknown", "unhealthy")
    }
    assert len(shapes) == 4


def test_filters_live_in_the_url(browser, visit):
    visit()
    browser.click('.filters a[href*="status=unhealthy"]')
    browser.navigate(lambda: browser.find("input[name=find]").send_keys("3\n"))
    browser.choose("from", "6h")
    browser.driver.refresh()
    browser.wait()
    assert query(browser) == {"status": "unhealthy", "find": "3", "from": "6h"}
    assert (
        browser.texts(".map a") == [row[0] for row in browser.rows("Needs a person now")] == ["n3"]
    )
    assert hours(browser.texts(".figure")[3]) == 2


def test_the_cluster_and_range_follow_a_link(browser, visit):
    visit("from=6h")
    browser.choose("cluster", "west")
    browser.click(".map a")
    assert query(browser) == {"from": "6h", "cluster": "west", "page": "node", "name": "w1"}


def test_dragging_across_a_chart_sets_the_range(browser, visit):
    visit()
    browser.navigate(lambda: browser.drag_across("Stalls"))
    assert query(browser).keys() == {"from", "to"}
    assert (
        0 < browser.run("return seconds(query.get('to')) - seconds(query.get('from'))") < 8 * HOUR
    )


def test_a_node_shows_its_evidence_its_timeline_and_what_clears_it(browser, visit):
    visit("from=24h")
    browser.click('.map a[title^="n3:"]')
    assert browser.texts("h1") == ["n3unhealthy"]
    facts = dict(zip(browser.texts("dt"), browser.texts("dd"), strict=True))
    assert (facts["Evidence"], facts["What clears it"]) == ("NVRM: Xid 79", "A reboot clears it.")
    widths = browser.run(
        "return [...document.querySelectorAll('rect.bad')].map((r) => r.getAttribute('width'))"
    )
    assert [round(float(width[:-1]) * 24 / 100) for width in widths] == [1, 2]
    assert [row[2] for row in browser.rows("Events")] == [
        "finding-active",
        "finding-cleared",
        "finding-active",
    ]


def test_a_storm_is_a_column_and_a_bad_client_a_row(browser, visit):
    visit("page=stalls&from=24h")
    script = """return [...document.querySelectorAll(arguments[0])]
        .map((mark) => mark.getBBox()).map(({x, y, width}) => [x, y, width])"""
    ((left, _, width),) = browser.run(script, "rect.storm")
    assert sum(left <= x <= left + width for x, _, _ in browser.run(script, "rect.plain")) == 20
    row = browser.run(script, "[data-lane=n7] rect.bad")
    assert (len({x for x, _, _ in row}), len({y for _, y, _ in row})) == (11, 1)
    assert browser.rows("Verdicts")[0][:3] == ["n7", "bad client", "11"]


def test_the_repair_list_has_nodes_and_gpus(browser, visit):
    visit()
    browser.click('nav a[href*="repairs"]')
    (row,) = [row for row in browser.rows("Machines") if row[0] == "n3"]
    assert (row[1], row[2], hours(row[3]), row[4]) == ("unhealthy", "2", 3, "gpu.xid 79")
    assert {row[0] for row in browser.rows("GPUs")} == {"S-n3", HOSTILE}
    browser.choose("min", "3")
    assert browser.rows("Machines") == []


def test_text_from_events_stays_text(browser, visit):
    visit("status=unhealthy&find=<")
    assert HOSTILE in browser.rows("Needs a person now")[0][2]
    browser.click(".map a")
    assert browser.texts("h1") == [ODD_NAME + "unhealthy"]
    assert browser.texts("dd pre") == [HOSTILE]
    assert browser.rows("Events")[0][2] == HOSTILE
    assert browser.count("x-hostile") == 0
    visit("page=node&name=n2")
    assert browser.rows("Sources") == [["nvml", "blind", HOSTILE]]
    visit("page=stalls")
    assert HOSTILE in browser.texts("select[name=filesystem] option")


@pytest.mark.parametrize("page", PAGES)
def test_each_page_has_a_dark_theme_and_fits_a_narrow_window(browser, visit, page):
    browser.driver.set_window_size(600, 900)
    try:
        visit(f"{page}&theme=dark")
        assert browser.style("html", "color-scheme") == "dark"
        assert browser.run("return document.body.scrollWidth <= document.body.clientWidth")
    finally:
        browser.driver.set_window_size(1440, 1000)


def failed_requests(browser):
    """The overview makes two requests, and shows the first failure before the second."""
    errors = []

    def has_both():
        errors.extend(browser.errors())
        return sum("/api/" in error for error in errors) >= 2

    wait_until(has_both)
    return errors


def test_a_refusal_is_shown_in_the_servers_words(browser, visit):
    visit("from=<x-hostile>")
    assert "<x-hostile>" in browser.find("[role=alert]").text
    assert all("400" in error for error in failed_requests(browser))


def test_a_page_that_cannot_refresh_says_it_is_stale(browser, tmp_path):
    with Server("--db", tmp_path / "fleet.db") as server:
        browser.open(server.url)
        assert "No agent has reported" in browser.find("main").text
    browser.run("return refresh()")
    assert "out of date" in browser.find("[role=alert]").text
    assert browser.texts("h1") == ["Overview"]
    assert all("ERR_CONNECTION" in error for error in failed_requests(browser))


def test_the_read_only_token_opens_the_pages_as_a_password(browser, tmp_path):
    for name in ("write", "read"):
        (tmp_path / name).write_text(name * 8)
    tokens = ["--token-file", tmp_path / "write", "--read-token-file", tmp_path / "read"]
    with Server("--db", tmp_path / "fleet.db", *tokens) as server:
        browser.open(server.url.replace("//", f"//anyone:{'read' * 8}@"))
        assert browser.texts("h1") == ["Overview"]


def test_a_node_that_its_agent_is_repairing_says_so(browser, tmp_path):
    beat = heartbeat("n1", "unhealthy", [finding()])
    beat["detail"]["repair"] = "waiting"
    with Server("--db", tmp_path / "fleet.db") as server:
        server.post([beat])
        browser.open(server.url)
        assert browser.texts("td .tag") == ["its agent is repairing it"]
        assert browser.rows("Needs a person now")[0][2].endswith("this phase: waiting.")


def test_a_storm_on_a_thousand_nodes_is_still_a_column(browser, tmp_path):
    with Server("--db", tmp_path / "fleet.db") as server:
        server.post(stall(f"n{i}", HOUR) for i in range(1000))
        browser.open(f"{server.url}?page=stalls")
        size = browser.find(".crowd path").size
        assert size["width"] < 10 and size["height"] > 350
        assert browser.texts(".lanes .label") == ["1,000 other nodes"]


def test_the_map_has_each_of_ten_thousand_nodes(browser, tmp_path):
    with Server("--db", tmp_path / "fleet.db") as server:
        for start in range(0, 10_000, 1000):
            server.post(
                heartbeat(f"n{i:04}", "healthy" if i % 100 else "degraded")
                for i in range(start, start + 1000)
            )
        browser.open(server.url)
        widths = browser.run("return [...pageElement('.map').children].map((a) => a.offsetWidth)")
        assert sum(width + 1 for width in widths) == 7 * 10_000
        assert browser.count(".map [data-status=degraded]") == 100
        assert browser.find(".map").size["height"] < 500
        browser.click(".run")  # in its middle
        assert browser.texts("h1") == ["n0050healthy"]


def test_the_demo_is_labelled_on_every_page(browser):
    with Server("--demo") as server:
        for page in ("", "stalls", "repairs"):
            browser.open(f"{server.url}?page={page}")
            assert browser.find(".simulated").text.startswith("Simulated cluster.")
