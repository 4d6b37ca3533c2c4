# SPDX-License-Identifier: Apache-2.0
# The short commands. CMake does the building.

BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
BENCH ?= scan scale check nhc agent jobs fleet replay slurm kubernetes
SOAK_SECONDS ?= 1800
K8S_SHARDS ?= 4
SLURM_SHARDS ?= 4
PREFIX ?= /usr/local
CMAKE_LOG = NOTICE
PYTEST = SICKBAY_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest
IN_LAB = SICKBAY_BUILD=$(abspath $(BUILD)) tests/$(1)/run $(PYTHON) -B
CTEST = ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
# loadgroup hands out tests one by one. The default would give one process a whole slow file.
PYTEST_ON = $(PYTEST) --dist loadgroup --numprocesses $(1)
SIDE_BY_SIDE = --jobs --keep-going --output-sync=line
TITLE = echo "== $(1)";
SHARD = $(call TITLE,tests/$(1) --shard=$(2)) $(call IN_LAB,$(1)) -m pytest tests/$(1) --shard=$(2)
K8S_SUITES := $(addprefix suite-k8s-,$(shell seq $(K8S_SHARDS)))
SLURM_SUITES := $(addprefix suite-slurm-,$(shell seq $(SLURM_SHARDS)))
OLD_SLURM = SLURM_VERSION=22.05
# These test the chart, the alert rules, a header and the tree, and run no C that other tests do not.
# `make sanitize` leaves them out, and also the browser and the emulated virtual machine.
NOT_SANITIZED = deploy/test_chart.py deploy/test_alerts.py dcgm/test_profile_promql.py \
    deploy/test_packed_chart.py nvidia/test_nvml_header.py project/test_project.py
MAKEFLAGS += --no-print-directory

.PHONY: all run demo install test test-quick test-gpu sanitize lint bench docs clean with-tests
.PHONY: configure source deb rpm dist test-package test-machine test-image soak fuzz
.PHONY: suites-local $(K8S_SUITES) $(SLURM_SUITES) suite-old-slurm quick-unit quick-commands

all: configure
	@cmake --build $(BUILD) -j $(JOBS) --target product

configure:
	@tools/install-packages build
	@cmake -S . -B $(BUILD) --log-level=$(CMAKE_LOG) $(CMAKE_FLAGS) >/dev/null

# An unhealthy or unknown node is an answer, not a failure of make. Nor do charts matter here.
run: CMAKE_LOG = WARNING
run: all
	@$(BUILD)/sickbay check || [ $$? -lt 3 ]

demo:
	@tools/install-packages charts
	@$(MAKE) all
	@$(BUILD)/sickbay-fleet --demo

install:
	@tools/install-packages charts
	@$(MAKE) all
	cmake --install $(BUILD) --prefix $(PREFIX)

source:
	@tools/install-packages charts
	@$(MAKE) configure
	@packaging/make-source $(BUILD)

deb rpm: source
	@tools/install-packages $@
	@JOBS=$(JOBS) packaging/make-$@ $(BUILD)

dist:
	@JOBS=$(JOBS) packaging/make-dist $(BUILD)

with-tests:
	@tools/install-packages build charts test
	@cmake -S . -B $(BUILD) --log-level=$(CMAKE_LOG) -DSICKBAY_TESTS=ON $(CMAKE_FLAGS) >/dev/null
	@cmake --build $(BUILD) -j $(JOBS)

# The labs mostly wait, so their shards run beside the other suites. Each suite prints when it ends.
# What they share is fetched first, so that two of them do not download it at once.
test:
	@tools/install-packages labs
	@$(MAKE) with-tests
	@tools/find-promtool >/dev/null; tools/find-kubernetes >/dev/null; true
	@[ "$$(id -u)" != 0 ] || { tools/find-slurm; $(OLD_SLURM) tools/find-slurm; } >/dev/null; true
	@$(MAKE) $(SIDE_BY_SIDE) suites-local $(K8S_SUITES) $(SLURM_SUITES) suite-old-slurm

# The suites that keep the processors busy, one after another.
suites-local:
	@$(call TITLE,unit tests) $(CTEST)
	@$(call TITLE,command tests) \
	NVML_HEADER="$${NVML_HEADER:-$$(tools/conda-file cuda-nvml-dev nvml.h)}" \
	PROMTOOL="$$(tools/find-promtool)" \
	HELM="$$(bin=$$(tools/find-kubernetes) && echo "$$bin/helm")" \
	$(call PYTEST_ON,10) $(if $(SANITIZED),$(NOT_SANITIZED:%=--ignore=tests/%))
	@$(call TITLE,tests/fleet) \
	POSTGRES_BIN="$$(tools/find-postgres)" PROMTOOL="$$(tools/find-promtool)" \
	$(call PYTEST_ON,3) tests/fleet
ifndef SANITIZED
	@$(call TITLE,tests/web) $(PYTEST) tests/web
	@$(call TITLE,tests/vm) VM_KERNEL="$$(tools/find-kernel)" $(call PYTEST_ON,3) tests/vm
endif

$(K8S_SUITES): suite-k8s-%:
	@$(call SHARD,k8s,$*/$(K8S_SHARDS))

$(SLURM_SUITES): suite-slurm-%:
	@$(call SHARD,slurm,$*/$(SLURM_SHARDS))

suite-old-slurm:
	@$(call TITLE,tests/slurm with $(OLD_SLURM)) \
	$(OLD_SLURM) $(call IN_LAB,slurm) -m pytest tests/slurm -m slurm_version

test-quick: with-tests
	@$(MAKE) $(SIDE_BY_SIDE) quick-unit quick-commands

quick-unit:
	@$(call TITLE,unit tests) $(CTEST)

# Tests that need promtool, Helm or nvml.h are skipped, even in CI. test_driver.py waits for slow
# drivers.
quick-commands:
	@$(call TITLE,quick command tests) \
	CI= PROMTOOL= NVML_HEADER= $(call PYTEST_ON,6) -rN --quick \
	    --ignore=tests/deploy --ignore=tests/nvidia/test_driver.py

# These build what they test, four times over, so they are not part of `test`.
test-package: with-tests
	@tools/install-packages deb rpm package
	$(PYTEST) tests/package

# Each file of tests/machine boots its own virtual machines.
test-machine: with-tests test-image
	@tools/install-packages machine
	@$(MAKE) deb >$(BUILD)/deb.log 2>&1 || { cat $(BUILD)/deb.log; exit 1; }
	@$(call TITLE,tests/machine) \
	VM_KERNEL="$$(tools/find-kernel)" VM_DEBIAN="$$(tools/find-machine)" \
	$(PYTEST) --dist loadfile --numprocesses 2 tests/machine

test-image: with-tests
	@tools/install-packages image
	@$(call TITLE,tests/image) image=; [ "$$(id -u)" != 0 ] || \
	image=$$(tools/find-image 2>$(BUILD)/image.log) || { tail -n 50 $(BUILD)/image.log; exit 1; }; \
	LAB_IMAGE=$$image $(call IN_LAB,k8s) -m pytest tests/image

soak: with-tests
	@tools/install-packages labs
	SOAK_SECONDS=$(SOAK_SECONDS) LAB_TTL=$$(($(SOAK_SECONDS) + 3600)) \
	$(call IN_LAB,slurm) -m pytest -s tests/slurm/test_soak.py

fuzz:
	tools/fuzz

test-gpu: with-tests
	$(PYTEST) tests/gpu

sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize SANITIZED=yes CMAKE_FLAGS="$(CMAKE_FLAGS) -DSICKBAY_SANITIZE=ON"

lint: with-tests
	@tools/install-packages lint
	tools/lint $(BUILD)

# Every part runs, whatever the others find.
bench: with-tests
	@tools/install-packages labs bench
	@SICKBAY_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/support:tests/k8s \
	POSTGRES_BIN="$(if $(filter fleet,$(BENCH)),$$(tools/find-postgres))" \
	$(PYTHON) -B bench/run.py $(filter-out slurm kubernetes,$(BENCH)); missed=$$?; \
	$(if $(filter slurm,$(BENCH)),LAB_CONF=MaxJobCount=20000 \
	    $(call IN_LAB,slurm) bench/run.py slurm || missed=1;) \
	$(if $(filter kubernetes,$(BENCH)),$(call IN_LAB,k8s) bench/run.py kubernetes &&) exit $$missed

docs: with-tests
	for page in rules settings xids metrics; do $(BUILD)/reference $$page >docs/$$page.md || exit; done
	for board in health nvlink throttling; do \
	    $(BUILD)/reference $$board >deploy/grafana/$$board.json || exit; done

clean:
	rm -rf $(BUILD)
