"""Impossible dates and named zones, in kernel logs, tables of episodes and event logs."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from harness import BANNER, DRIVER_LOAD, sickbay, xid

NOON = "2026-03-14T12:00:00Z"
LOST = xid(79)
BERLIN = {"TZ": "CET-1CEST,M3.5.0,M10.5.0"}


def episode(start, header="node,filesystem,start,end", env=BERLIN):
    table = f"{header}\nn1,/scratch,{start},\n"
    return sickbay("stalls", "--export", "-", stdin=table.encode(), env=env)


def is_in_range(written, start):
    """Whether an event with that datetime falls within the minute that begins at `start`."""
    event = json.dumps({"datetime": written, "event-type": "x"})
    limits = ("--from", start, "--to", start.replace(":00Z", ":59Z"))
    result = sickbay(
        "events", "--match", "{ $.event-type = x }", *limits, "-", stdin=event.encode()
    )
    return bool(result.out), result.err


@pytest.mark.parametrize(
    ("start", "time"),
    [
        ("Sat 2026-03-14 21:00:00 JST n1 kernel:", NOON),
        ("Sat 2026-03-14 21:00:00 JST kernel:", NOON),
        ("Sat 2026-03-14 17:45:00 +0545 n1 kernel:", NOON),
        ("Sat 2026-03-14 09:00:00 -03 n1 kernel:", NOON),
        ("2026-03-14 05:00:00 PDT n1 kernel:", NOON),
        ("2026-03-14 21:00:00 +0900 n1 kernel:", NOON),
        ("2026-03-14 21:00:00 UTC+9 n1 kernel:", NOON),
        ("Mar 14 2026 21:00:00 JST n1 kernel:", NOON),
        ("[Sat Mar 14 21:00:00 JST 2026]", NOON),
        ("[Sat Mar 14 21:00:00 2026 JST]", NOON),
        ("[2026-03-14 21:00:00 JST]", NOON),
        ("Mar 14 2026 13:00:00 JST kernel:", NOON),  # a host of that name
        ("2026-03-14T13:00:00 UTC1 kernel:", NOON),
        ("2024-02-29T12:00:00Z n1 kernel:", "2024-02-29T12:00:00Z"),
        ("2016-12-31T23:59:60Z n1 kernel:", "2016-12-31T23:59:59Z"),
        ("Sat 2026-03-14 20:00:00 CST n1 kernel:", None),
        ("Sat 2026-03-14 17:30:00 IST n1 kernel:", None),
        ("2026-03-14 12:00:00 XYZT n1 kernel:", None),
        ("2026-03-14T12:00:00+99:00 n1 kernel:", None),
        ("2026-02-30T12:00:00Z n1 kernel:", None),
        ("2026-02-29T12:00:00Z n1 kernel:", None),
        ("2026-04-31T12:00:00Z n1 kernel:", None),
        ("Feb 30 12:00:00 n1 kernel:", None),
        ("[Mon Feb 30 12:00:00 2026]", None),
    ],
)
def test_a_kernel_line(scan, start, time):
    finding = scan([f"{start} {LOST}"], env=BERLIN).finding(xid=79)
    assert (finding["state"], finding["last_seen"]) == ("active", time)


def test_the_local_zone_resolves_an_ambiguous_name(scan):
    line = f"Sat 2026-03-14 20:00:00 CST n1 kernel: {LOST}"
    assert scan([line], env={"TZ": "CST-8"}).finding()["last_seen"] == NOON


@pytest.mark.parametrize(
    ("earlier", "fault"),
    [
        ("2026-02-27T12:00:00Z", "2026-02-30T12:00:00Z"),
        ("2026-02-27T12:00:00Z", "2026-02-27T25:00:00Z"),
        ("Fri 2026-02-27 12:00:00 CST", "Sat 2026-02-28 12:00:00 CST"),
    ],
)
@pytest.mark.parametrize("ending", [BANNER, DRIVER_LOAD])
@pytest.mark.parametrize("order", [list, reversed])
def test_a_bad_date_does_not_end_a_fault(scan, earlier, fault, ending, order):
    lines = [f"{earlier} n1 kernel: {ending}", f"{fault} n1 kernel: {xid(48)}"]
    assert scan(order(lines)).finding()["state"] == "active"


def test_a_reboot_still_ends_a_fault_with_a_bad_date(scan):
    lines = [f"2026-02-30T12:00:00Z n1 kernel: {LOST}", f"2026-03-01T12:00:00Z n1 kernel: {BANNER}"]
    assert scan(lines).finding()["state"] == "history"


def test_each_zone_agrees_with_the_time_zone_database(scan):
    places = """Europe/Lisbon Europe/London Europe/Berlin Europe/Helsinki Europe/Moscow Africa/Lagos
        Africa/Maputo Africa/Johannesburg Africa/Nairobi Asia/Karachi Asia/Jakarta Asia/Makassar
        Asia/Jayapura Asia/Hong_Kong Asia/Tokyo Asia/Seoul Pacific/Guam Australia/Perth
        Australia/Adelaide Australia/Sydney Pacific/Auckland America/St_Johns America/Halifax
        America/New_York America/Denver America/Anchorage America/Adak
        Pacific/Pago_Pago Asia/Singapore Asia/Kathmandu America/Sao_Paulo"""
    wanted, lines = {}, []
    for i, place in enumerate(places.split()):
        for month in (1, 7):
            instant = datetime.fromisoformat(f"2025-{month:02}-15T12:00:00+00:00")
            local = instant.astimezone(ZoneInfo(place))
            wanted[f"n{i}-{month}"] = f"{instant:%FT%T}Z"
            lines.append(f"{local:%a %F %T %Z} n{i}-{month} kernel: {LOST}")
    nodes = scan(lines).json["nodes"]
    assert {node["name"]: node["findings"][0]["last_seen"] for node in nodes} == wanted


@pytest.mark.parametrize(
    "start", ["2026-03-14 21:00 JST", "14.03.2026 8:00 AM EDT", "2026-03-14 21:00:00 +0900 JST"]
)
def test_an_episode_in_a_named_zone(start):
    assert NOON in episode(start).out


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("2026-03-14 20:00 CST", "one known meaning"),
        ("2026-03-14 20:00 XYZ", "one known meaning"),
        ("2026-02-30 12:00", "not a date and time"),
        ("2026-03-14 24:00", "not a date and time"),
        ("2026-03-14 13:00 AM", "not a date and time"),
    ],
)
def test_an_episode_with_a_bad_time_is_refused(start, cause):
    result = episode(start)
    assert (result.code, "line 2" in result.err, cause in result.err) == (3, True, True)


def test_a_column_that_is_named_utc():
    assert NOON in episode("2026-03-14 12:00", "node,filesystem,start_utc,end_utc").out


def test_an_events_datetime():
    assert is_in_range("2026-03-14 21:00:00 JST", NOON) == (True, "")
    for written, moved in (
        ("2026-03-14 12:00:00 CST", NOON),
        ("2026-02-30T12:00:00Z", "2026-03-02T12:00:00Z"),
    ):
        found, warning = is_in_range(written, moved)
        assert (found, "1 event had no RFC 3339 datetime" in warning) == (False, True)
