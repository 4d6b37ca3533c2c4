# SPDX-License-Identifier: Apache-2.0
# The short commands. CMake does the building.

BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
BENCH ?= scan scale check nhc agent jobs fleet replay kubernetes
SOAK_SECONDS ?= 1800
PREFIX ?= /usr/local
CMAKE_LOG = NOTICE
WITH_VM = yes
PYTEST = SICKBAY_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest
IN_LAB = SICKBAY_BUILD=$(abspath $(BUILD)) tests/$(1)/run $(PYTHON) -B
MAKEFLAGS += --no-print-directory

.PHONY: all run demo install test test-gpu sanitize lint bench docs clean with-tests
.PHONY: configure source deb rpm dist test-package soak fuzz suites-local suite-k8s suite-slurm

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

# The two cluster labs mostly wait, so they run beside the other suites. promtool and Kubernetes are
# fetched first, so that two suites do not download them at once.
test: with-tests
	@tools/find-promtool >/dev/null; tools/find-kubernetes >/dev/null; true
	@$(MAKE) --jobs --keep-going --output-sync=line suites-local suite-k8s suite-slurm

suites-local:
	ctest --test-dir $(BUILD) --output-on-failure
	NVML_HEADER="$${NVML_HEADER:-$$(tools/conda-file cuda-nvml-dev nvml.h)}" \
	PROMTOOL="$$(tools/find-promtool)" \
	HELM="$$(bin=$$(tools/find-kubernetes) && echo "$$bin/helm")" \
	$(PYTEST) --numprocesses 6
	POSTGRES_BIN="$$(tools/find-postgres)" PROMTOOL="$$(tools/find-promtool)" $(PYTEST) tests/fleet
	$(PYTEST) tests/web
	$(if $(WITH_VM),VM_KERNEL="$$(tools/find-kernel)" $(PYTEST) --numprocesses 2 tests/vm)

suite-k8s suite-slurm: suite-%:
	$(call IN_LAB,$*) -m pytest tests/$*

# These build what they test, four times over, so they are not part of `test`.
test-package: with-tests
	@tools/install-packages deb rpm package
	$(PYTEST) tests/package

soak: with-tests
	SOAK_SECONDS=$(SOAK_SECONDS) LAB_TTL=$$(($(SOAK_SECONDS) + 3600)) \
	$(call IN_LAB,slurm) -m pytest -s tests/slurm/test_soak.py

fuzz:
	tools/fuzz

test-gpu: with-tests
	@tools/install-packages test
	$(PYTEST) tests/gpu

# The virtual machine is emulated, and slow enough without the sanitizers.
sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize WITH_VM= CMAKE_FLAGS="$(CMAKE_FLAGS) -DSICKBAY_SANITIZE=ON"

lint: with-tests
	@tools/install-packages lint
	tools/lint $(BUILD)

# Both halves run, whatever the first finds.
bench: with-tests
	@tools/install-packages bench
	@SICKBAY_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/support:tests/k8s \
	POSTGRES_BIN="$(if $(filter fleet,$(BENCH)),$$(tools/find-postgres))" \
	$(PYTHON) -B bench/run.py $(filter-out kubernetes,$(BENCH)); missed=$$?; \
	$(if $(filter kubernetes,$(BENCH)),$(call IN_LAB,k8s) bench/run.py kubernetes &&) exit $$missed

docs: with-tests
	for page in rules settings xids metrics; do $(BUILD)/reference $$page >docs/$$page.md || exit; done
	for board in health nvlink throttling; do \
	    $(BUILD)/reference $$board >deploy/grafana/$$board.json || exit; done

clean:
	rm -rf $(BUILD)
