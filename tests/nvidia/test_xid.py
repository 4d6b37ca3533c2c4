"""The Xid policy: the catalog, its workflows and the overrides."""

import pytest

from harness import GPU, dmesg, recovery, sickbay, xid

OTHER_GPU = "0000:af:00.0"

# NVIDIA's Xid Catalog 610, typed separately from the program's own table.
CATALOG = {
    "CONTACT_SUPPORT": "1 2 3 4 5 6 7 9 10 12 15 16 17 18 19 20 21 22 23 24 26 27 28 29 30 33 "
    "34 35 36 42 47 49 50 51 52 53 55 56 57 58 59 61 65 73 81 87 90 91 111 "
    "112 113 114 115 116 117 118 122 123 124 125 138 142",
    "RESTART_APP": "8 11 13 25 31 32 39 40 41 60 68 69 70 71 72 75 76 77 80 82 83 84 85 86 "
    "88 89 94 96 97 98 99 100 101 102 103 104 105 126 127 128 129 130 131 "
    "132 133 134 135 139",
    "IGNORE": "14 37 38 43 44 63 66 67 92 93 106 107 108 121 137 141 152 153 157 160 161",
    "WORKFLOW_XID_45": "45",
    "RESET_GPU": "46 62 64 95 109 110 119 120 136 140 143 155 156 158",
    "WORKFLOW_XID_48": "48",
    "CHECK_MECHANICALS": "54",
    "WORKFLOW_NVLINK_ERR": "74",
    "UPDATE_SWFW": "78",
    "RESTART_BM": "79",
    "WORKFLOW_NVLINK5_ERR": "144 145 146 147 148 149 150",
    "RESTART_VM": "151",
    "XID_154": "154",
    "CHECK_UVM": "159",
    None: "162 163 164 165 166 167 168 169 170 171 172",
}
ACTIONS = {int(code): action for action, codes in CATALOG.items() for code in codes.split()}
IN_SERVICE = {"IGNORE", "RESTART_APP", "WORKFLOW_XID_45"}
REMEDIES = {
    "IGNORE": "none",
    "WORKFLOW_XID_45": "none",
    "RESTART_APP": "rerun",
    "RESET_GPU": "reset-gpu",
    "WORKFLOW_XID_48": "reset-gpu",
    "WORKFLOW_NVLINK_ERR": "reset-gpu",
    "CHECK_UVM": "reset-gpu",
    "RESTART_BM": "reboot",
    "RESTART_VM": "reboot",
}


def test_the_list_is_the_catalog():
    listed = sickbay("xid", "--json").json
    assert [row["xid"] for row in listed] == list(range(1, 173))
    assert {row["xid"]: row["action"] for row in listed} == ACTIONS
    assert len(sickbay("xid").out.splitlines()) == 174


@pytest.mark.parametrize("code", sorted(ACTIONS))
def test_catalog_row(scan, code):
    action = ACTIONS[code]
    explained = sickbay("xid", str(code), "--json").json
    assert (explained["action"], explained["in_service"]) == (action, action in IN_SERVICE)

    result = scan(dmesg(xid(code)))
    assert result.code == (0 if action in IN_SERVICE else 1)
    assert result.finding(xid=code)["remedy"] == REMEDIES.get(action, "inspect")


def test_the_explanation():
    text = sickbay("xid", "94").out
    assert all(part in text for part in ("Xid 94", "RESTART_APP", "610", "stays in service"))
    assert "xid.enforce" in sickbay("xid", "94", "--set", "xid.enforce=94").out


@pytest.mark.parametrize(("code", "certain"), [(79, True), (48, True), (109, False), (175, False)])
def test_certainty(scan, code, certain):
    assert scan(dmesg(xid(code))).finding(status="unhealthy")["certain"] is certain


def link(*words, number=3):
    registers = ", ".join(hex(word) for word in (*words, *[0] * 7)[:7])
    return xid(74, f"NVLink: fatal error detected on link {number}({registers})")


def nvlink5(code, info, status, word="Nonfatal"):
    return xid(code, f"RLW {word} XC1 i0 Link 17 (0x{info:08x} 0x{status:08x} 0x00000000)")


AWAITS_154 = nvlink5(145, 0x04084507, 4)
WORKFLOWS = {
    "45-often": ([xid(45)] * 700, 45, "healthy", "none"),
    "45-after-48": ([xid(48), xid(45)], 45, "healthy", "none"),
    "48-with-63": ([xid(48), xid(63)], 48, "unhealthy", "reset-gpu"),
    "74-harmless": ([link(1 << 23)], 74, "healthy", "none"),
    "74-connection": ([link(1 << 23 | 1 << 8)], 74, "unhealthy", "inspect"),
    "74-parity-twice": ([link(1 << 4)] * 2, 74, "unhealthy", "reset-gpu"),
    "74-parity-thrice": ([link(1 << 4)] * 3, 74, "unhealthy", "inspect"),
    "74-three-links": ([link(16, number=i) for i in range(3)], 74, "unhealthy", "reset-gpu"),
    "74-unlisted-bit": ([link(1, 1)], 74, "unhealthy", "reset-gpu"),
    "74-cut": ([link(1)[:-12]], 74, "unhealthy", "reset-gpu"),
    "144-before-575": ([nvlink5(144, 0x21, 1)], 144, "healthy", "none"),
    "144-since-575": ([nvlink5(144, 0x01, 1, "Fatal")], 144, "healthy", "none"),
    "144-fatal": ([nvlink5(144, 0x01, 2)], 144, "unhealthy", "reset-gpu"),
    "144-no-rule": ([nvlink5(144, 0x7F, 1)], 144, "unhealthy", "inspect"),
    "145-alone": ([AWAITS_154], 145, "healthy", "rerun"),
    "145-with-154": ([AWAITS_154, recovery(0, 2)], 145, "unhealthy", "reboot"),
    "145-anothers-154": ([AWAITS_154, recovery(0, 2, OTHER_GPU)], 145, "healthy", "rerun"),
    "154-reset": ([recovery(0, 1)], 154, "unhealthy", "reset-gpu"),
    "154-reboot": ([recovery(1, 2)], 154, "unhealthy", "reboot"),
    "154-drain": ([recovery(0, 4)], 154, "unhealthy", "reset-gpu"),
    "154-new-value": ([recovery(0, 9)], 154, "unhealthy", "inspect"),
    "154-back-to-none": ([recovery(0, 1), recovery(1, 0)], 154, "healthy", "none"),
}


@pytest.mark.parametrize("name", WORKFLOWS)
def test_workflow(scan, name):
    messages, code, status, remedy = WORKFLOWS[name]
    finding = scan(dmesg(*messages)).finding(xid=code, subject=f"gpu/{GPU}")
    assert (finding["status"], finding["remedy"]) == (status, remedy)


def test_a_reset_ends_what_needed_it_and_no_more(scan):
    result = scan(dmesg(xid(119), xid(79), xid(48, gpu=OTHER_GPU), recovery(0, 1), recovery(1, 0)))
    states = {f["xid"]: f["state"] for f in result.findings}
    assert states == {119: "history", 79: "active", 48: "active", 154: "active"}


def test_a_harmless_xid_does_not_report_a_broken_gpu_as_fit(scan):
    assert "fit" in scan(dmesg(xid(13))).finding(xid=13)["next_step"]
    assert "fit" not in scan(dmesg(xid(13), xid(109))).finding(xid=13)["next_step"]


@pytest.mark.parametrize(
    ("pids", "status"),
    [([7] * 500, "healthy"), (range(1, 5), "healthy"), (range(1, 500), "degraded")],
)
def test_an_application_xid_that_repeats(scan, pids, status):
    result = scan(dmesg(*(xid(31, f"pid={pid}, name=train, MMU Fault") for pid in pids)))
    assert (result.code, result.gpus) == (0, {GPU: status})


@pytest.mark.parametrize(
    ("text", "status", "certain"),
    [
        ("12028, Non-fatal, Link 29 egress", "healthy", False),
        ("11001, Fatal, Link 01 ingress invalid command", "unhealthy", True),
        ("12028, Fatal, Link 29 egress", "unhealthy", False),
        ("26006, SOE HALTED", "unhealthy", False),
    ],
)
def test_sxid(scan, text, status, certain):
    start = "nvidia-nvswitch2: SXid (PCI:0000:c6:00.0): "
    result = scan(
        dmesg(start + text, f"{start}{text[:5]}, Data {{0x0}}"), "--set", "xid.ignore=all"
    )
    finding = result.finding(sxid=int(text[:5]), count=1)
    assert (finding["status"], finding["certain"], result.gpus) == (status, certain, {})


PROBED = (13, 48, 79, 94, 109)


def taken_out(scan, *settings, env=None):
    words = (word for setting in settings for word in ("--set", setting))
    result = scan(dmesg(*map(xid, PROBED)), *words, env=env)
    return {f["xid"] for f in result.findings if f["status"] == "unhealthy"}


@pytest.mark.parametrize(
    ("disable", "enable", "out"),
    [
        ("", "", {48, 79, 109}),
        (" 079 , ,48,", "", {109}),
        ("109,abc,-48,+48,0x30,48-79", "", {48, 79}),
        ("48 79", "noxids", {48, 79, 109}),
        (" ALL ", "", set()),
        ("48,xids", "", set()),
        ("0", "", set()),
        ("", "94", {48, 79, 94, 109}),
        ("48", "48", {48, 79, 109}),
        ("all", "48", {48}),
        ("all", "all", set(PROBED)),
    ],
)
def test_the_device_plugins_variables(scan, disable, enable, out):
    env = {"DP_DISABLE_HEALTHCHECKS": disable, "DP_ENABLE_HEALTHCHECKS": enable}
    assert taken_out(scan, env=env) == out


@pytest.mark.parametrize(
    ("settings", "out"),
    [
        (["xid.ignore=[48, 109]"], {79}),
        (["xid.ignore=48,79", "xid.enforce=79,13"], {13, 79, 109}),
        (["xid.ignore=all", "xid.enforce=94"], {94}),
        (["xid.reclassify={109: RESTART_APP, 94: reset_gpu}"], {48, 79, 94}),
    ],
)
def test_overrides(scan, settings, out):
    assert taken_out(scan, *settings) == out


def test_a_bad_item_in_a_variable_is_named():
    result = sickbay("xid", "48", env={"DP_DISABLE_HEALTHCHECKS": "48;94"})
    assert (result.code, "48;94" in result.err) == (0, True)


def test_overrides_affect_xids_only(scan):
    lines = dmesg(xid(79), f"NVRM: GPU {GPU}: GPU has fallen off the bus.")
    result = scan(lines, env={"DP_DISABLE_HEALTHCHECKS": "all"})
    assert result.finding(status="unhealthy")["rule"] == "gpu.lost"


@pytest.mark.parametrize("status", ["healthy", "degraded", "unhealthy"])
def test_unclassified_codes_follow_a_setting(scan, status):
    result = scan(dmesg(xid(175), xid(165)), "--set", f"xid.unclassified={status}")
    assert [f["status"] for f in result.findings] == [status, status]


def plugin_ignores(variables, code):
    """What NVIDIA's device plugin v0.20 does with these variables."""
    disabled, enabled = (
        variables[f"DP_{word}_HEALTHCHECKS"].split(",") for word in ("DISABLE", "ENABLE")
    )
    if "all" in enabled or "all" in disabled:
        return "all" not in enabled
    return str(code) not in enabled and (str(code) in disabled or code in (13, 31, 43, 45, 68, 109))


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["xid.ignore=109,175", "xid.enforce=13,94"],
        ["xid.ignore=all"],
        ["xid.ignore=all", "xid.enforce=48"],
        ["xid.enforce=all"],
        ["xid.reclassify={31: RESET_GPU, 178: IGNORE}", "xid.unclassified=degraded"],
    ],
)
def test_device_plugin_env_gives_the_plugin_this_policy(settings):
    words = [word for setting in settings for word in ("--set", setting)]
    lines = sickbay("xid", "--device-plugin-env", *words).out.splitlines()
    variables = dict(line.split("=") for line in lines)
    for row in sickbay("xid", "--json", *words).json:
        assert plugin_ignores(variables, row["xid"]) == row["in_service"], row
