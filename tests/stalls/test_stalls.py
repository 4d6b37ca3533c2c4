"""sickbay stalls: verdicts, the CSV variants that it reads, and exports."""

import csv
import gzip
import io
import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from harness import sickbay

HEADER = "node,filesystem,start,end,cluster,campaign,jobs_hit,outcome\n"
SHORT = "node,filesystem,start,end\n"
ONE = "n1,/scratch,2026-03-04T09:30:00Z,2026-03-04T09:40:00Z"
TWO = "n2,/scratch,2026-03-14T21:00:00Z,2026-03-14T21:05:00Z"
BOTH = f"{SHORT}{ONE}\n{TWO}\n"
EXPORTED = f"{HEADER}{ONE},,,0,\n{TWO},,,0,\n"


def row(node, minute, length=5, filesystem="/scratch"):
    start = datetime(2026, 3, 1, tzinfo=timezone.utc) + timedelta(minutes=minute)
    end = start + timedelta(minutes=length)
    return f"{node},{filesystem},{start.isoformat()},{end.isoformat()}\n"


def campaign():
    """A storm on 30 nodes, a stall each on 20, and twelve more on n7."""
    rows = [row(f"n{i}", 10 + i % 3, 20) for i in range(30)]
    rows += [row(f"n{i}", 600 * (i + 1)) for i in range(20)]
    return SHORT + "".join(rows + [row("n7", 600 * i + 300) for i in range(12)])


def stalls(text, *args, **kwargs):
    data = text if isinstance(text, bytes) else text.encode()
    return sickbay("stalls", "-", *args, stdin=data, **kwargs)


def bad_clients(result):
    assert result.code == 0, result.err
    return [node["name"] for node in result.json["nodes"] if node["verdict"] == "bad_client"]


def test_the_bad_client_comes_first_and_the_storm_is_excluded():
    result = stalls(campaign(), "--nodes", "40", "--json")
    worst, *others = result.json["nodes"]
    assert bad_clients(result) == [worst["name"]] == ["n7"]
    assert (worst["episodes"], worst["storm_episodes"], worst["stalls"]) == (14, 1, 13)
    assert (worst["stalled_seconds"], worst["longest_seconds"]) == (85 * 60, 20 * 60)
    assert worst["expected"] == pytest.approx(19 / 39)
    assert [node["verdict"] for node in others] == ["transient"] * 29
    assert [storm["nodes"] for storm in result.json["storms"]] == [30]


def test_the_text_is_a_short_table_and_a_conclusion():
    lines = stalls(campaign(), "--nodes", "40").out.splitlines()
    assert lines[1].split()[:5] == ["n7", "bad_client", "14", "1", "13"]
    assert len(lines) == 14 and len({len(line) for line in lines[:11]}) == 1
    assert lines[-1] == "1 bad client among 40 nodes: n7; 30 of 62 episodes fell in 1 storm."


@pytest.mark.parametrize("text", ["", HEADER])
def test_no_episodes_is_no_error(text):
    assert stalls(text, "--nodes", "4").out == "No episodes.\n"
    assert stalls(text, "--nodes", "4", "--json").json["nodes"] == []


def test_busy_hours_explain_a_high_count(tmp_path):
    busy = tmp_path / "busy.csv"
    hours = {f"n{i}": 2000 if i == 7 else 100 for i in range(29)}
    busy.write_text("Host;Hours\n" + "".join(f"{n};{h},0\n" for n, h in hours.items()))
    result = stalls(campaign(), "--nodes", "40", "--json", "--busy", busy)
    assert bad_clients(result) == []
    got = {node["name"]: node["busy_hours"] for node in result.json["nodes"]}
    assert got == {**hours, "n29": pytest.approx(4800 / 29)}

    rows = [f"{r},{hours.get(r.split(',')[0], '')}\n" for r in campaign().splitlines()[1:]]
    inline = "node,filesystem,start,end,busy_hours\n" + "".join(rows)
    assert stalls(inline, "--nodes", "40", "--json").json == result.json

    busy.write_text("node,hours\nn1,\nn2,1.125\nn3,2.875\nTotal,4\n")
    nodes = stalls(BOTH, "--nodes", "9", "--json", "--busy", busy).json["nodes"]
    assert {node["name"]: node["busy_hours"] for node in nodes} == {"n1": 2, "n2": 1.125}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n1,5\nn1,6\n", "line 2: n1 has 6 hours"),
        ('node,hours\nn1,"1,200"\n', 'line 2: hours "1,200" could be thousands'),
        ("node;hours\nn1;1.200\n", 'line 2: hours "1.200" could be thousands'),
        ("n1,-5\n", 'line 1: hours "-5" is not'),
        ("node,hours\n", "gives no hours"),
    ],
)
def test_invalid_or_ambiguous_busy_hours_are_refused(tmp_path, text, message):
    (tmp_path / "busy.csv").write_text(text)
    result = stalls(BOTH, "--nodes", "9", "--busy", tmp_path / "busy.csv")
    assert result.code == 3 and message in result.err


def test_busy_hours_add_up_over_campaigns():
    rows = [f"{row('n1', 60 * i)[:-1]},{rest}\n" for i, rest in enumerate(["a,5", "a,5", "b,7"])]
    text = "node,filesystem,start,end,campaign,busy_hours\n" + "".join(rows)
    assert stalls(text, "--nodes", "9", "--json").node["busy_hours"] == 12


def test_a_stall_of_two_filesystems_at_once_counts_once():
    text = row("n1", 0) + row("n1", 1, filesystem="/home")
    node = stalls(text, "--nodes", "50", "--json").node
    assert (node["episodes"], node["stalls"]) == (2, 1)


def open_row(node, minute):
    return row(node, minute).rpartition(",")[0] + ",\n"


@pytest.mark.parametrize("minutes_apart", [0.1, 2, 7, 40])
def test_nodes_that_are_still_stalled_make_a_storm(minutes_apart):
    rows = [open_row(f"n{i}", 9000 + i * minutes_apart) for i in range(30)]
    rows += [row(f"n{i}", 600 * i) for i in range(10)]
    result = stalls("".join(rows), "--nodes", "40", "--json").json
    assert [storm["nodes"] for storm in result["storms"]] == [30]
    assert sum(node["stalls"] for node in result["nodes"]) == 10


def test_an_outage_that_has_not_ended_makes_no_bad_client():
    rows = [open_row(f"n{i}", 7 * i) for i in range(30)]
    rows += [row("n35", 220 + 20 * i) for i in range(8)]
    assert bad_clients(stalls("".join(rows), "--nodes", "40", "--json")) == []


@pytest.mark.parametrize(("minutes_apart", "storms"), [(1, [30]), (120, [])])
def test_stalls_whose_ends_were_lost_hide_no_later_bad_client(minutes_apart, storms):
    rows = [open_row(f"n{i}", i * minutes_apart) for i in range(30)]
    rows += [row("n35", 4000 + 300 * i) for i in range(12)]
    result = stalls("".join(rows), "--nodes", "40", "--json")
    assert bad_clients(result) == ["n35"] and result.json["nodes"][0]["stalls"] == 12
    assert [storm["nodes"] for storm in result.json["storms"]] == storms


def test_an_open_stall_is_over_when_the_next_one_begins():
    node = stalls("".join(open_row("n1", 20 * i) for i in range(9)), "--nodes", "40", "--json").node
    assert (node["stalls"], node["open_episodes"], node["stalled_seconds"]) == (9, 9, None)


@pytest.mark.parametrize("days", [0, 9])
def test_a_file_that_records_no_ends_makes_no_storm_of_its_last_day(days):
    rows = [open_row(f"n{i}", 1440 * days + 45 * i) for i in range(30)]
    rows += [open_row("n35", 1440 * days + 200 + 100 * i) for i in range(12)]
    rows += [open_row(f"n{i}", 1440 * i) for i in range(days)]
    result = stalls("".join(rows), "--nodes", "40", "--json")
    assert (bad_clients(result), result.json["storms"]) == (["n35"], [])


def test_a_file_of_only_stalls_that_are_still_going_makes_a_storm():
    rows = [open_row(f"n{i}", 9000 + 7 * i) for i in range(30)]
    rows += [open_row(f"n{i}", 600 * i) for i in range(2)]  # their ends were lost
    result = stalls("".join(rows), "--nodes", "40", "--json").json
    assert [storm["nodes"] for storm in result["storms"]] == [30]


def test_mixed_clusters_get_a_warning():
    assert "clusters a and b" in stalls(f"{ONE},a\n{TWO},b\n", "--nodes", "9").err


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "needs --nodes N"),
        (("--nodes", "1"), "--nodes is 1, but the files name 2 nodes"),
        (("--nodes", "many"), '"many" is not a number'),
        (("--nodes", "1000001"), "from 1 to 1000000"),
        (("--nodes", "9", "--busy", "-"), "only once"),
        (("--nodes", "9", "/no/such.csv"), "cannot open /no/such.csv"),
        (("--export", "--json"), "does not take --json"),
    ],
)
def test_bad_usage(args, message):
    result = stalls(BOTH, *args)
    assert (result.code, result.out) == (3, "") and message in result.err


def quoted(line):
    return ",".join(f'"{cell}"' for cell in line.split(","))


FORMS = {
    "BOM and CRLF": "\ufeff" + BOTH.replace("\n", "\r\n"),
    "gzip": gzip.compress(BOTH.encode()),
    "semicolons": "sep=;\n" + BOTH.replace(",", ";"),
    "tabs": BOTH.replace(",", "\t"),
    "padding": BOTH.replace(",", " , "),
    "quotes": "\n".join(map(quoted, BOTH.splitlines())),
    "order and case": "\n".join(
        ",".join(reversed(line.split(",")))
        for line in ("Node,File System,START,End (UTC)", ONE, TWO)
    ),
    "an extra column": f'note,{SHORT}"two\nlines, ""quoted""",{ONE}\n,{TWO}\n',
    "no header": f"{ONE}\n{TWO}",
    "no header, semicolons": f"{ONE}\n{TWO}".replace(",", ";"),
    "titles": f"Stalls, cluster A, March 2026\nby ops,,,\n\n{BOTH}",
    "empty rows and comments": f"\n{SHORT},,,\n{ONE}\n\n# checked, ok, 3 times\n{TWO}\n,,,\n",
    "joined files": f"{SHORT}{ONE}\nMore\n\ufeff" + f"x,{SHORT}1,{TWO}\n".replace(",", ";"),
    "duplicates": BOTH + BOTH,
    "day first": BOTH.replace("2026-03-04T", "04/03/2026 ").replace("2026-03-14T", "14/03/2026 "),
    "month first": BOTH.replace("2026-03-04T", "3/4/26 ").replace("2026-03-14T", "3/14/26 "),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_the_same_however_it_was_saved(form):
    result = stalls(FORMS[form], "--export")
    assert (result.err, result.out) == ("", EXPORTED)


@pytest.mark.parametrize(
    "start",
    [
        "2026-03-04 09:30:00+00:00",
        "2026-03-04T11:00:00+0130",
        "2026-03-04 04:30:00.123456 -05",
        "2026-03-04 09:30 UTC",
        "2026/3/4 10:30",
        "20260304T093000Z",
        "04.03.2026 10:30",
        "4-Mar-2026 10:30:00",
        '"March 4, 2026 10:30 AM"',
        '"Wed, 04 Mar 2026 09:30:00 GMT"',
        "1772616600",
        "1772616600.5",
        "1772616600000",
    ],
)
def test_time_formats(start):
    result = stalls(f"n1,/scratch,{start},2026-03-04T09:40:00Z", "--export", env={"TZ": "CET-1"})
    assert (result.err, result.out) == ("", f"{HEADER}{ONE},,,0,\n")


REFUSED = {
    'line 2: "01/02/2026 10:00" could have its day or': f"{SHORT}n1,/s,01/02/2026 10:00,\n",
    "other order than line 1": "n1,/s,13/02/2026 10:00,\nn1,/s,02/13/2026 10:00,\n",
    'line 1: start "2026-02-30 10:00" is not': f"n1,/s,2026-02-30 10:00,\n{ONE}\n",
    'line 4: start "soon" is not': f"{BOTH}n3,/s,soon,\n",
    'start "46085.4" is not': f"{SHORT}n1,/s,46085.4,\n",
    'start "1.77E+09" is not': f"{SHORT}n1,/s,1.77E+09,\n",
    'start "2026-03-04 10:00 CST" is not': f"{SHORT}n1,/s,2026-03-04 10:00 CST,\n",
    "is before start": "n1,/s,2026-03-04 10:00,2026-03-04 09:00\n",
    "line 2: the node is empty": f"{SHORT},/s,2026-03-04 10:00,\n",
    "has no column called end": f"node,filesystem,start,length\n{ONE}\n",
    "two columns are called start": "node,filesystem,start,end,Start\n",
    "line 2: the row has 5 cells": f"{SHORT}{ONE},x\n",
    'line 4: "n3" is neither': f"{BOTH}n3\n",
    "line 2: a quote is never closed": f'{HEADER}{ONE},"a\n{TWO}\n',
    'jobs_hit "2.5" is not a count': f"{ONE},a,b,2.5\n",
    "no header or row found": "some words\n",
    "save it as UTF-8": BOTH.encode("utf-16"),
    "not text": b"\0" * 100,
    "limit of 64 KiB": "x" * 100_000,
    "limit of 10000000 lines": "\n" * 10_000_001,
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_error_says_what_cannot_be_read(message):
    result = stalls(REFUSED[message], "--export")
    assert (result.code, result.out) == (3, "") and message in result.err


def test_overlapping_episodes_are_merged_and_an_open_one_stays_open(tmp_path):
    (tmp_path / "more.csv").write_text(
        "n1,/scratch,2026-03-04T09:35:00Z,2026-03-04T09:50:00Z,,,3,requeued\n"
        "n1,/scratch,2026-03-04T09:30:00Z,\nn1,/scratch,2026-03-05T00:00:00Z,NA\n"
    )
    assert stalls(f"{ONE},c,run,1,cleared", tmp_path / "more.csv", "--export").out == (
        f"{HEADER}n1,/scratch,2026-03-04T09:30:00Z,2026-03-04T09:50:00Z,c,run,3,requeued\n"
        "n1,/scratch,2026-03-05T00:00:00Z,,,,0,\n"
    )


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("''-x", "''-x"),
        ("'tis", "'tis"),
        ('a,"b";é ', 'a,"b";é '),
        ("\x1b]0;x", "\\x1b]0;x"),
    ],
)
def test_formulas_are_escaped_and_text_is_unchanged_by_a_round_trip(typed, written):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(["#1", *ONE.split(",")[1:], "", typed])
    exported = stalls(HEADER + text.getvalue(), "--export").out
    assert [r["campaign"] for r in csv.DictReader(io.StringIO(exported))] == [written]
    assert stalls(exported, "--export").out == exported


def test_with_no_file_the_history_is_exported(node, agent):
    agent.start().stop()
    assert node.run("stalls", "--export").out == HEADER

    detail = dict(
        zip(HEADER.strip().split(","), [*ONE.split(","), "c", "=x", 2, "cleared"], strict=True)
    )
    with closing(sqlite3.connect(agent.database)) as database, database:
        for kind, name in (("stall-began", "other"), ("stall-ended", "n1")):
            body = json.dumps({"event-type": kind, "detail": {**detail, "node": name}})
            database.execute(
                "INSERT INTO events (id, time_ms, type, rule, body) VALUES (?, ?, ?, ?, ?)",
                (kind, int(time.time() * 1000), kind, "filesystem.stall", body),
            )
    assert node.run("stalls", "--export").out == f"{HEADER}{ONE},c,'=x,2,cleared\n"


def test_a_large_file_takes_no_quadratic_work():
    starts = ((i % 5000, 1770000000 + i * 104729 % 9000000) for i in range(200_000))
    text = "".join(f"n{node},/scratch,{start},{start + 60}\n" for node, start in starts)
    result = stalls(text, "--nodes", "5000", "--json")
    assert bad_clients(result) == [] and len(result.json["nodes"]) == 5000
