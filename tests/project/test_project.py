"""The generated files are current, and the checks of the source layout work."""

import re
import subprocess

import pytest

from harness import BUILD, REPO, sickbay


@pytest.mark.parametrize(
    "path",
    [f"docs/{page}.md" for page in ("rules", "settings", "xids", "metrics")]
    + [f"deploy/grafana/{board}.json" for board in ("health", "nvlink", "throttling")],
)
def test_generated_file_is_current(path):
    file = REPO / path
    written = subprocess.run([BUILD / "reference", file.stem], capture_output=True, check=True)
    assert file.read_bytes() == written.stdout, "run make docs"


def test_settings_in_the_docs_are_valid():
    text = "".join(path.read_text() for path in REPO.glob("docs/*.md"))
    examples = re.findall(r"```yaml\n(.*?)```", text, re.S)
    assert examples
    for example in examples:
        assert sickbay("config", "check", "-", stdin=example.encode()).err == ""


@pytest.mark.parametrize(
    ("header", "code"), [("base/a.h", 0), ("read/a.h", 0), ("show/a.h", 1), ("engine/a.h", 1)]
)
def test_the_include_check_refuses_a_later_or_equal_layer(tmp_path, header, code):
    (tmp_path / "read").mkdir()
    (tmp_path / "read/a.c").write_text(f'#include "{header}"\n')
    checked = subprocess.run([REPO / "tools/check-includes", tmp_path], capture_output=True)
    assert checked.returncode == code


@pytest.mark.parametrize(
    ("path", "text", "refused"),
    [
        ("judge/a.c", '#include "judge/nvidia/xid.h"', "judge/nvidia/xid.h"),
        ("cli/a.c", '#include "dcgm/lint.h"', "dcgm/lint.h"),
        ("judge/a.c", "f(nvmlInit_v2);", "nvmlInit_v2"),
        ("model/a.h", "bool has_mig;", "has_mig"),
        ("catalog/a.def", "/* a */ RULE(RULE_SXID) /* b */", "RULE_SXID"),
        ("judge/a.c", "f('\"', last_xid, '\"');", "last_xid"),
        ("judge/a.c", "f(RULE_XID);", "RULE_XID"),
        ("drill/a.c", "f(RULE_XID);", None),
        ("config/a.c", "f(SETTING_XID_IGNORE);", None),
        ("judge/nvidia/a.c", "f(xid_find);", None),
        ("store/a.c", '/* An Xid,\n * from NVML. */ f("\\"xid\\"", migrate); // MIG', None),
    ],
)
def test_the_vendor_check_refuses_nvidia_outside_its_folders(tmp_path, path, text, refused):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(text + "\n")
    checked = subprocess.run(
        [REPO / "tools/check-vendors", tmp_path], capture_output=True, text=True
    )
    assert checked.returncode == bool(refused), checked.stderr
    assert checked.stderr.split()[-1:] == ([refused] if refused else [])


@pytest.mark.parametrize(
    ("call", "refused"),
    [
        ('text_distance("a", "b")', None),
        ("time(NULL)", "time"),
        ("clock_wall_ms()", "clock_gettime"),
        ('fopen("a", "r")', "fopen"),
        ("random_number()", "getrandom"),
    ],
)
def test_the_purity_check_refuses_io_and_clocks_even_through_our_helpers(tmp_path, call, refused):
    headers = ("stdio.h", "time.h", "base/clock.h", "base/random.h", "base/text.h")
    source = "".join(f"#include <{name}>\n" for name in headers) + f"void f(void) {{ {call}; }}"
    compiler = ["cc", "-D_GNU_SOURCE", "-fPIC", f"-I{REPO}/src", "-xc", "-c", "-", "-o", "f.o"]
    subprocess.run(compiler, input=source, text=True, cwd=tmp_path, check=True)
    checked = subprocess.run(
        [REPO / "tools/check-purity", BUILD, tmp_path / "f.o"], capture_output=True, text=True
    )
    assert checked.returncode == bool(refused), checked.stderr
    assert not refused or refused in re.findall(r"\w+", checked.stderr)
