"""What the server makes of heartbeats and findings, on both databases."""

import os
import subprocess

import pytest
from pytest import approx

from fleet import ago, event, finding, heartbeat
from harness import wait_until


def outage(node, start_h, end_h, fault=None, **where):
    fault = fault or finding()
    return [
        event("finding-active", node, ago(hours=start_h), **where, **fault),
        event("finding-cleared", node, ago(hours=end_h), **where, **fault),
    ]


def stall(node, minutes_ago, filesystem="/scratch", **where):
    start, end = ago(minutes=minutes_ago), ago(minutes=minutes_ago - 4)
    stalled = event("stall-ended", node, end, **where, filesystem=filesystem, start=start, end=end)
    stalled["detail"]["node"] = node
    return stalled


def test_the_overview_counts_nodes_and_says_which_need_a_person(server):
    assert server.get("report")["status"] == "unknown"
    blind = heartbeat("n6", status="unknown")
    blind["detail"]["node"]["coverage"][2].update(state="blind", detail="no driver")
    server.send(
        heartbeat("n10"),
        heartbeat("n1", [finding(certain=False, held_back=True)]),
        heartbeat("n2", [finding(status="degraded")]),
        heartbeat("n3", [finding(certain=False, state="probation")]),
        event("finding-active", "n4", "2025-03-11T09:00:00Z", **finding()),
        heartbeat("n4", [finding(first_seen="2024-01-01T00:00:00Z")]),
        heartbeat("n5", interval_ms=1),
        blind,
        heartbeat("elsewhere", cluster="other"),
    )
    wait_until(lambda: server.statuses()["n5"] == "unknown")
    overview = server.get("overview", cluster="default")
    assert overview["map"]["statuses"] == "XdXX??h"
    assert (overview["nodes"]["total"], overview["nodes"]["in_service"]) == (7, 4)
    assert overview["gpus"] == {"total": 56, "in_service": 32}
    assert overview["budget"] == {"limit": 3, "used": 1, "held_back": 1, "certain": 1}
    assert (overview["clusters"], overview["simulated"]) == (["default", "other"], False)
    needs = [(item["node"], item["why"]) for item in overview["attention"]]
    assert needs == [("n4", "remedy"), ("n1", "held-back"), ("n5", "silent"), ("n6", "blind")]
    assert overview["attention"][0]["since"] == "2025-03-11T09:00:00Z"
    assert overview["attention"][3]["summary"] == "nvml is blind: no driver"
    assert list(server.statuses())[:6] == ["n1", "n3", "n4", "n5", "n6", "n2"]


def test_a_silent_node_is_unknown_and_a_gone_one_is_not_counted(server):
    server.send(heartbeat(interval_ms=1), heartbeat("n2"))
    wait_until(lambda: server.statuses()["n1"] == "unknown")
    report = server.get("node", name="n1")["report"]
    assert {gpu["status"] for gpu in report["gpus"]} == {"unknown"}
    assert "silent since" in report["coverage"][0]["detail"]

    server.send(event("node-gone", reason="powered down"), event("node-gone", "n2", ago(hours=1)))
    assert server.statuses() == {"n2": "healthy"}
    assert server.get("node", name="n1")["gone"]["reason"] == "powered down"
    server.send(heartbeat(), heartbeat("n2", [finding()], time=ago(seconds=30)))
    assert server.statuses() == {"n1": "healthy", "n2": "healthy"}


def test_a_node_whose_clock_is_ahead_can_be_gone(server):
    server.send(heartbeat(time=ago(minutes=-4)))
    server.send(event("node-gone", time=ago(seconds=-1), reason="powered down"))
    assert server.statuses() == {}


def test_history_follows_the_machine_and_not_its_name(server):
    def about_n1(hours):
        told = event(
            "node-not-responding-down-count", time=ago(hours=hours), nodes=[{"name": "n1"}]
        )
        del told["compute"]
        return told

    server.send(
        event("finding-active", time=ago(hours=5), machine="old", **finding()),
        heartbeat(findings=[finding()], machine="old", time=ago(hours=5)),
        heartbeat(machine="new", time=ago(hours=3)),
        about_n1(4),
        about_n1(2),
    )
    now = server.get("node", name="n1")
    assert (now["machine"], now["outages"], len(now["events"])) == ("new", [], 1)
    assert [other["machine"] for other in now["others"]] == ["old"]
    assert server.get("overview")["lost"]["node_hours"] == approx(2, abs=0.01)

    server.send(heartbeat("n7", machine="old"), heartbeat("n8", machine="new"))
    assert server.statuses() == {"n7": "healthy", "n8": "healthy"}
    moved = server.get("node", machine="old")
    assert (moved["name"], len(moved["outages"]), len(moved["events"])) == ("n7", 1, 2)
    assert server.ask("GET", "/api/v1/node?name=%27%20OR%20%27%27=%27%00%ff").status == 404


def test_live_nodes_with_cloned_firmware_are_both_shown(server):
    server.send(*(heartbeat(name, machine="same") for name in ("n1", "n2") * 2))
    assert list(server.statuses()) == ["n1", "n2"]


def test_a_healthy_clone_neither_ends_nor_takes_the_other_clones_outage(server):
    def beat(name, minutes, *findings):
        return heartbeat(name, findings, machine="same", time=ago(minutes=minutes))

    for name in ("n1", "n2") * 2:
        server.send(beat(name, 61))
    server.send(event("finding-active", time=ago(minutes=60), machine="same", **finding()))
    for minutes in (50, 30, 10):
        server.send(beat("n1", minutes, finding()))
        server.send(beat("n2", minutes - 5))
    repairs = server.get("repairs", min=1)
    assert [(node["node"], node["outages"]) for node in repairs["nodes"]] == [("n1", 1)]
    assert [gpu["uuid"] for gpu in repairs["gpus"]] == ["GPU-n1-0"]
    assert server.get("node", machine="same")["name"] == "n1"
    server.send(beat("n1", 0))
    assert server.get("node", name="n1")["outages"][0]["end"]


@pytest.mark.parametrize(("certain", "word"), [(True, "held-back"), (False, "granted")])
def test_a_later_budget_decision_does_not_reduce_the_lost_hours(server, certain, word):
    first, later = finding(certain=certain), finding(109, gpu=1, certain=False)
    server.send(
        event("finding-active", time=ago(hours=6), **first),
        event("finding-active", time=ago(hours=1), **later),
        event(f"budget-{word}", time=ago(hours=1), id=later["id"], rule="gpu.xid"),
        heartbeat(findings=[first, later]),
    )
    assert server.get("overview")["lost"]["node_hours"] == approx(6, abs=0.02)


def test_lost_hours_count_overlaps_once_and_only_time_out_of_service(server):
    inferred = finding(109, certain=False)
    server.send(
        *outage("n1", 30, 22),
        *outage("n1", 10, 8),
        *outage("n1", 9, 7, finding(48, gpu=1)),
        *outage("n1", 5, 4, finding(13, status="healthy")),
        *outage("n1", 3, 2, finding(drill=True)),
        heartbeat("n1"),
        event("finding-active", "n2", ago(hours=6), **inferred),
        event("budget-held-back", "n2", ago(hours=6), rule="gpu.xid"),
        event("budget-granted", "n2", ago(hours=2), rule="gpu.xid"),
        heartbeat("n2", gpus=2, time=ago(hours=1)),  # its finding-cleared was lost
        heartbeat("n3", [finding(95)], gpus=1, time=ago(hours=1)),  # and its finding-active
    )
    lost = server.get("overview")["lost"]
    hours = {cause["cause"]: cause["gpu_hours"] for cause in lost["causes"]}
    expected = {"gpu.xid 79": 32, "gpu.xid 48": 8, "gpu.xid 109": 2, "gpu.xid 95": 1}
    assert (list(hours), hours) == (list(expected), approx(expected, abs=0.05))
    assert lost["node_hours"] == approx(7, abs=0.02)


def test_repeat_offenders_by_node_and_by_gpu(server):
    server.send(
        *outage("n1", 50, 49),
        *outage("n1", 49.5, 48, finding(48)),
        heartbeat("n1", serials=["S1"]),
        heartbeat("n2", serials=["S2", "S1"]),
        heartbeat("n3"),
        *outage("n2", 20, 19, finding(gpu=1, remedy="replace")),
        *(one for hour in (9, 7, 5) for one in outage("n3", hour, hour - 1, finding(gpu=2))),
    )
    repairs = server.get("repairs")
    assert [(node["node"], node["outages"]) for node in repairs["nodes"]] == [("n3", 3)]
    unnamed, moved = repairs["gpus"]
    assert (unnamed["serial"], unnamed["uuid"], unnamed["outages"]) == (None, "GPU-n3-2", 3)
    assert (moved["serial"], moved["machines"], moved["outages"]) == ("S1", 2, 2)
    assert (moved["node"], moved["pci"], moved["remedy"]) == ("n2", "0000:01:00.0", "replace")
    assert len(server.get("repairs", min=1)["nodes"]) == 3


def interruption(kind, time):
    if kind == "unknown":
        return [heartbeat(status="unknown", time=time)]
    if kind == "gone":
        return [event("node-gone", time=time, reason="powered down")]
    silenced = finding(state="silenced")
    return [
        event("finding-silenced", time=time, **silenced),
        heartbeat(findings=[silenced], status="healthy", time=time),
    ]


@pytest.mark.parametrize("kind", ["gone", "silenced", "unknown"])
@pytest.mark.parametrize("clears", [None, "by an event", "by a heartbeat"])
def test_a_fault_is_one_outage_until_it_clears(server, kind, clears):
    server.send(heartbeat(findings=[finding()], time=ago(hours=9)))
    server.send(*interruption(kind, ago(hours=8)))
    if clears == "by an event":
        server.send(event("finding-cleared", time=ago(hours=7), **finding()))
    elif clears:
        server.send(heartbeat(time=ago(hours=7)))
    server.send(heartbeat(findings=[finding()], time=ago(hours=6)))
    repairs = server.get("repairs", min=1)
    (node,), (gpu,) = repairs["nodes"], repairs["gpus"]
    assert node["outages"] == gpu["outages"] == (2 if clears else 1)
    assert node["gpu_hours"] == approx(7 * 8, abs=0.2)
    assert server.get("repairs", since="1h", min=1)["nodes"][0]["outages"] == 1


def test_a_fault_counts_for_the_gpu_that_was_in_the_slot_at_the_time(server):
    def beat(hours, serial, *findings):
        told = heartbeat(findings=findings, serials=[serial], time=ago(hours=hours))
        told["detail"]["node"]["gpus"][0]["uuid"] = serial and f"GPU-{serial}"
        return told

    server.send(
        beat(9, "first"),
        *outage("n1", 8, 7, finding(48)),
        event("finding-active", time=ago(hours=6), **finding(64)),
        beat(6, "second", finding(64)),
        beat(5, "good", finding(64)),  # the finding outlasts the swap
        beat(4, "third"),
        event("finding-active", time=ago(hours=3), **finding(79)),
        beat(3, None, finding(79)),
    )
    charged = {gpu["serial"]: gpu["causes"] for gpu in server.get("repairs", min=1)["gpus"]}
    assert charged == {"first": ["gpu.xid 48"], "second": ["gpu.xid 64"], "third": ["gpu.xid 79"]}


def test_stalls_are_judged_across_all_nodes(server):
    names = [f"n{i}" for i in range(40)]
    server.send(
        heartbeat("n7", machine="old", time=ago(days=9)),
        *(heartbeat(name) for name in names),
        *(stall(name, 90) for name in names[:30]),
        *(stall("n7", 600 * i, machine="old") for i in range(1, 13)),
        stall("n35", 300, "/home"),
        event("stall-ended", start="nonsense"),
    )
    stalls = server.get("stalls")
    analysis = stalls["analysis"]
    bad = [node["name"] for node in analysis["nodes"] if node["verdict"] == "bad_client"]
    assert (bad, analysis["node_count"]) == (["n7 (old)"], 41)
    assert ([storm["nodes"] for storm in analysis["storms"]], len(stalls["episodes"])) == ([30], 43)
    ((node, _, start, end),) = server.get("stalls", filesystem="/home")["episodes"]
    assert (node, end - start) == ("n35", approx(240, abs=1))


def beginning(ended):
    detail = {**ended["detail"], "end": None}
    return {**event("stall-began", detail["node"], detail["start"]), "detail": detail}


@pytest.mark.parametrize(
    ("hours", "news", "span", "lasts"),
    [
        (4, "heard", "30d", True),
        (4, "heard", "10m", True),
        (4, "no heartbeat", "30d", True),
        (9, "replaced", "30d", False),
        (40, "heard", "30d", False),
        (40, "still stalled", "30d", True),
    ],
)
def test_open_stalls_make_a_storm_for_as_long_as_they_may_last(server, hours, news, span, lasts):
    stalled = finding(rule="filesystem.stall", status="degraded", evidence=["/scratch: job 12: x"])
    apart = 7 if lasts else 1
    for i in range(30):
        minutes = 60 * hours - apart * i
        beats = {
            "heard": [heartbeat(f"n{i}")],
            "no heartbeat": [],
            "replaced": [
                heartbeat(f"n{i}", time=ago(minutes=minutes)),
                heartbeat(f"n{i}", time=ago(minutes=minutes - 5), machine=f"new-{i}"),
            ],
            "still stalled": [heartbeat(f"n{i}", [stalled])],
        }
        server.send(beginning(stall(f"n{i}", minutes)), *beats[news])
    server.send(
        *(heartbeat(f"n{i}") for i in range(30, 40)),
        *(stall("n35", 8 + 20 * i) for i in range(8)),
    )
    stalls = server.get("stalls", **{"from": span})
    nodes = {node["name"]: node for node in stalls["analysis"]["nodes"]}
    assert [storm["nodes"] for storm in stalls["analysis"]["storms"]] == [30 + lasts]
    assert nodes["n35"]["verdict"] == ("transient" if lasts else "bad_client")
    assert nodes["n35"]["episodes"] == (1 if span == "10m" else 8)
    assert (stalls["open_until"]["0"] > stalls["episodes"][0][2] + 3600) == lasts


@pytest.mark.parametrize(("later", "storms"), [("ended", [30]), ("goes on", [30]), ("another", [])])
def test_a_past_range_shows_a_storm_that_had_lasted_over_a_day(server, later, storms):
    stalled = finding(rule="filesystem.stall", status="degraded", evidence=["/scratch: job 12: x"])
    for i in range(30):
        began, recent = beginning(stall(f"n{i}", 2400 + i)), stall(f"n{i}", 60)
        ended = {**recent, "detail": {**recent["detail"], "start": began["detail"]["start"]}}
        news = {
            "ended": [ended, heartbeat(f"n{i}")],
            "goes on": [stall(f"n{i}", 60, "/home"), heartbeat(f"n{i}", [stalled])],
            "another": [beginning(recent), heartbeat(f"n{i}", [stalled])],
        }
        server.send(began, *news[later])
    stalls = server.get("stalls", **{"from": "6h", "to": ago(minutes=600)})
    assert [storm["nodes"] for storm in stalls["analysis"]["storms"]] == storms


def test_the_open_stall_of_a_silent_node_stops_growing(server):
    server.send(*(beginning(stall(name, 120)) for name in ("n1", "n2")))
    server.send(heartbeat(interval_ms=1), heartbeat("n2", interval_ms=3600000))
    wait_until(lambda: (ends := server.get("stalls")["open_until"])["1"] > ends["0"] + 1, pause=0.2)


def test_a_stall_counts_once_from_its_beginning_though_it_never_ends(server):
    whole = stall("n2", 30)
    server.send(
        *(heartbeat(f"n{i}") for i in range(40)),
        *(beginning(stall("n7", 600 * i)) for i in range(1, 13)),
        beginning(whole),
        whole,
    )
    stalls = server.get("stalls")
    ends = [(node, end and round((end - start) / 60)) for node, _, start, end in stalls["episodes"]]
    assert ends == [("n2", 4), *[("n7", None)] * 12]
    worst = stalls["analysis"]["nodes"][0]
    assert (worst["name"], worst["verdict"], worst["open_episodes"]) == ("n7", "bad_client", 12)
    assert server.total("FilesystemStalls") == 1


def test_prometheus_takes_the_metrics(servers):
    if not os.environ.get("PROMTOOL"):
        pytest.skip("no promtool: set PROMTOOL to what tools/find-promtool prints")
    server = servers().start()
    server.send(heartbeat('a"b\\c\nd', interval_ms=1), event("job-stalled"))
    wait_until(lambda: "node_silent{" in server.ask("GET", "/metrics").text)
    text = server.ask("GET", "/metrics").text
    subprocess.run([os.environ["PROMTOOL"], "check", "metrics"], input=text, text=True, check=True)
    assert {
        'sickbay_fleet_nodes{status="unknown"} 1',
        'sickbay_fleet_event_metric{metric="JobsStalled"} 1',
        'sickbay_fleet_lines_total{outcome="accepted"} 2',
    } <= set(text.splitlines())


def test_the_demo_is_judged_and_keeps_to_its_own_database(servers):
    server = servers().start("--demo")
    overview = server.get("overview")
    assert overview["simulated"]
    assert "SIMULATED" in server.output.read_text()
    assert {item["why"] for item in overview["attention"]} == {"remedy", "silent"}
    faulty = server.get("node", name=server.get("repairs")["gpus"][0]["node"])
    assert faulty["report"]["findings"][0]["summary"] == "Xid 79: GPU fell off the bus"
    assert server.get("stalls")["analysis"]["nodes"][0]["verdict"] == "bad_client"
    server.stop()
    assert "holds demo data" in server.refusal()
