"""sickbay profile show and render."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import sickbay

PROFILES = ["baseline", "extended-health", "deep-diagnostics"]
# The oldest release, and each release in which a profile's file changes.
RELEASES = ["3.2.0", "4.0.1", "4.0.3", "4.4.0", "4.5.0", "4.7.1", "4.8.0", "4.8.3", "4.8.4"]
DEV = "DCGM_FI_DEV_"


def show(*args):
    return sickbay("profile", "show", "--json", *args).json


def render(*args):
    return sickbay("profile", "render", *args)


def names(csv):
    return [line.split(",")[0] for line in csv.splitlines() if not line.startswith("#")]


def test_the_baseline_is_nvidias_default():
    shown = show("baseline", "--gpu", "h100", "--gpus", "8")
    assert (shown["exporter_fields"], shown["series"]) == (26, 200)
    assert [rule["rule"] for rule in shown["rules"] if rule["works"]] == [
        "gpu.xid",
        "gpu.remap-failed",
        "gpu.pcie-replays",
    ]


@pytest.mark.parametrize(
    ("profile", "gpu", "count"),
    [
        ("baseline", "h100", 24),  # no vGPU licence
        ("baseline", "a100", 19),  # also lacks five profiling fields before Hopper
        ("baseline", "t4", 15),  # also lacks NVLink and three row remapping fields
        ("extended-health", "h100", 41),  # with our own count of links
        ("deep-diagnostics", "h100", 143),  # no limit on fields
    ],
)
def test_the_agents_series(profile, gpu, count):
    assert show(profile, "--gpu", gpu, "--gpus", "2")["agent_series"] == 2 * count


@pytest.mark.parametrize(
    ("args", "rule", "lack", "words"),
    [
        ("baseline", "gpu.slowdown", "profile", "outside the profile baseline"),
        ("baseline --gpu h100", "gpu.repair-pending", "profile", "ROW_REMAP_PENDING"),
        ("baseline --gpu v100", "gpu.repair-pending", "profile", "RETIRED_PENDING"),
        ("extended-health --gpu v100", "gpu.remap-failed", "model", "v100"),
        ("extended-health --exporter 4.7.1", "gpu.recovery-action", "release", "4.8.0"),
    ],
)
def test_why_a_rule_cannot_work(args, rule, lack, words):
    (found,) = [each for each in show(*args.split())["rules"] if each["rule"] == rule]
    assert (found["works"], found["lack"]) == (False, lack)
    assert words in found["reason"]
    cannot = sickbay("profile", "show", *args.split()).out.split("cannot work:")[1]
    assert found["reason"] in cannot


def test_with_no_name_it_lists_the_profiles():
    assert [each["profile"] for each in show()] == PROFILES
    rows = sickbay("profile", "show").out.splitlines()[1:4]
    assert [row.split()[0] for row in rows] == PROFILES


@pytest.mark.parametrize("profile", PROFILES)
def test_every_rendered_file_passes_lint(profile):
    def problems(options):
        csv = render(profile, *options).out.encode()
        linted = sickbay(
            "profile", "lint", "-", "--json", "--profile", profile, *options, stdin=csv
        )
        return [(options, problem) for problem in linted.json["problems"]]

    models = sickbay("profile", "show", "--gpu", "?").err.split("one of")[1].split()
    assert {"t4", "gb300"} < set(models)
    gpus = [[], *(["--gpu", model] for model in models)]
    with ThreadPoolExecutor(4) as pool:
        cases = [[*gpu, "--exporter", release] for gpu in gpus for release in RELEASES]
        assert sum(pool.map(problems, cases), []) == []


@pytest.mark.parametrize("gpu", ["t4", "a100", "h100", "b200"])
def test_show_predicts_the_rendered_file(gpu):
    csv = render("deep-diagnostics", "--gpu", gpu).out
    shown = show("deep-diagnostics", "--gpu", gpu)
    assert names(csv) == [field["name"] for field in shown["fields"] if field["exporter"]]
    assert shown["series"] == len(names(csv)) - csv.count(", label,")


def test_a_file_fits_its_model():
    a100 = names(render("deep-diagnostics", "--gpu", "NVIDIA A100-SXM4-80GB").out)
    assert DEV + "NVLINK_BANDWIDTH_L11" in a100
    assert not {DEV + "NVLINK_BANDWIDTH_L12", DEV + "RETIRED_DBE"} & set(a100)
    assert "NVLINK" not in render("deep-diagnostics", "--gpu", "l4").out
    mixed = names(render("extended-health").out)
    assert {DEV + "RETIRED_PENDING", DEV + "ROW_REMAP_PENDING"} < set(mixed)


def test_a_file_fits_its_release():
    old = render("extended-health", "--exporter", "3.3.9-3.6.1-ubuntu22.04")
    assert DEV + "CLOCK_THROTTLE_REASONS" in names(old.out)
    assert DEV + "THRESHOLD_SRM needs dcgm-exporter 4.5.0" in old.err
    default = render("extended-health")
    assert DEV + "CLOCKS_EVENT_REASONS" in names(default.out)
    assert (default.out, "") == (
        render("extended-health", "--exporter", "4.5.3-4.8.2").out,
        default.err,
    )


def test_whole_families_are_dropped_at_the_limit():
    limited = render("deep-diagnostics", "--gpu", "h100")
    whole = render("deep-diagnostics", "--gpu", "h100", "--exporter", "4.8.4")
    families = [DEV + "NVLINK_RECOVERY_ERROR_COUNT_L", DEV + "NVLINK_BANDWIDTH_L"]
    lost = set(names(whole.out)) - set(names(limited.out))
    assert lost == {f"{family}{link}" for family in families for link in range(18)}
    for family in families:
        assert f"# {family}# is dropped" in limited.out
        assert f"{family}# is dropped" in limited.err


def test_a_second_exporter_has_only_what_aks_lacks():
    second = names(render("extended-health", "--beside-aks").out)
    assert names(render("baseline").out) + second == names(render("extended-health").out)


def test_configmap_and_helm_formats_contain_the_same_file():
    csv = render("extended-health").out
    configmap = render("extended-health", "--format", "configmap").out
    helm = render("extended-health", "--format", "helm").out
    assert yaml.safe_load(configmap)["data"] == {"metrics": csv, "dcgm-metrics.csv": csv}
    assert yaml.safe_load(helm) == {"customMetrics": csv}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("profile", "show, render or lint"),
        ("profile show full", "choose baseline"),
        ("profile show --gpu h1000", "h100"),
        ("profile show --gpus 0", "from 1"),
        ("profile show --exporter 4.8", "such as 4.8.2"),
        ("profile show --exporter 2.4.6-2.6.10", "before 3.2.0"),
        ("profile show --format csv", "profile show does not take --format"),
        ("profile render", "needs baseline"),
        ("profile render baseline --format nagios", "choose csv"),
        ("profile render baseline --beside-aks", "already supplies"),
        ("profile lint", "needs a file"),
        ("profile lint /no/such.csv", "cannot open"),
        ("profile lint /dev/zero", "limit of 1024 KiB"),
        ("check --format csv", "choose text, json, nagios or npd"),
        ("scan profile --format csv", "choose text, json, nagios or npd"),
    ],
)
def test_bad_usage(args, words):
    result = sickbay(*args.split())
    assert (result.code, result.out) == (3, "")
    assert words in result.err


def test_options_may_come_before_the_command():
    result = sickbay("--format", "helm", "--config", "/dev/null", "profile", "render", "baseline")
    assert "customMetrics" in result.out
