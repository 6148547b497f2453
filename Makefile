PYTHON ?= python3
BIN := .venv/bin
KERNEL := streamctl/fold/kernel
LINUX_ONLY := "/?(proc|sys)/|"/(proc|sys)"|/dev/shm|target_os|os::linux|rustix::|libc::|Advice::|\.remap\(
DIST := dist
DIST_TOOLS := build/dist-tools
INPUTS := pyproject.toml requirements.lock $(wildcard $(KERNEL)/Cargo.* $(KERNEL)/src/*.rs $(KERNEL)/src/*/*.rs)
# The tests open thousands of databases, which is much quicker in memory, where there is 8 GB of room.
IN_MEMORY := $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 8e6 { print "TMPDIR=/dev/shm" }')
PYTEST := $(IN_MEMORY) $(BIN)/pytest --dist loadgroup --no-loadscope-reorder

.PHONY: demo test quick sweep lint dist dist-aarch64-demo bench sandbox demo-data fuzz man picture lock

demo: .venv/.runtime  ## Try streamctl, with no broker and no Java.
	@$(BIN)/streamctl demo
	@echo '# To have streamctl on your PATH: source $(CURDIR)/$(BIN)/activate'

test: .venv/.dev  ## Every test. Those on real Kafka need a JDK and Maven, those of the kernel Rust, and those on S3 micromamba.
	@$(BIN)/python -m compileall -q streamctl  # Many tests start it anew, and the environment may forbid it a cache.
	$(PYTEST) --numprocesses 4

quick: .venv/.dev  ## Most of the tests that need no broker.
	$(PYTEST) --numprocesses 2 -m 'not kafka and not slow'

sweep: .venv/.dev  ## The same tests on every Streams version, with every fault at every step. `make test` runs a seeded sample.
	SWEEP=all $(PYTEST) --numprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/mypy --strict --platform linux --follow-imports skip --cache-dir .mypy_cache/linux streamctl/system.py
	@echo 'Looking for Linux-only paths and Rust calls outside system.py and system.rs.'
	! grep -rnE '$(LINUX_ONLY)' streamctl --include '*.py' --include '*.rs' --exclude 'system.*' --exclude-dir target
	$(BIN)/lint-imports
	cd $(KERNEL) && cargo fmt --check
	cd $(KERNEL) && PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --quiet --locked -- -D warnings

dist: $(DIST_TOOLS)/.ready  ## The sdist and the wheels, into dist/. PLATFORMS=linux-x86_64 builds only that wheel.
	$(DIST_TOOLS)/bin/python scripts/make_dist.py --outdir $(DIST) $(PLATFORMS)

dist-aarch64-demo:  ## After `make dist`: the demo from the aarch64 wheel, under qemu. Needs micromamba.
	scripts/check_aarch64.sh $(DIST)/streamctl-*manylinux*_aarch64.whl

bench: .venv/.dev  ## The figures of docs/performance.md. Needs a JDK, Maven, Rust, micromamba and an idle machine.
	$(BIN)/python -m compileall -q streamctl
	$(BIN)/python -m benchmarks.restore
	$(BIN)/python -m benchmarks.snapshots
	$(BIN)/python -m benchmarks.republish
	$(BIN)/python -m benchmarks.rescale
	$(BIN)/python -m benchmarks.sql
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.reset_dry_run

sandbox: .venv/.runtime  ## A real broker and the sample application, to try commands on.
	@$(BIN)/python -m scripts.sandbox

demo-data: .venv/.runtime  ## Have a real broker write the sample of `streamctl demo` anew.
	$(BIN)/python -m scripts.make_demo_data

fuzz: .venv/.dev  ## Ten minutes of coverage-guided fuzzing of the parsers.
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m scripts.fuzz -max_total_time=600

.PHONY: kubernetes
kubernetes: .venv/.dev  ## Have a real kube-apiserver validate deploy/kubernetes. Needs micromamba.
	$(BIN)/python -m scripts.check_manifests

man: .venv/.runtime  ## Write the manual pages anew, after a change to the command line.
	$(BIN)/python -m scripts.make_man

picture: .venv/.runtime  ## Draw the README's picture anew.
	$(BIN)/python -m scripts.make_picture

lock:  ## Needs uv.
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra dev \
		pyproject.toml -o requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

$(DIST_TOOLS)/.ready: scripts/dist_tools.txt
	$(PYTHON) -m venv $(DIST_TOOLS)
	$(DIST_TOOLS)/bin/pip install --quiet --no-compile --requirement $<
	@touch $@

.venv/.runtime: $(INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[sql]'
	@touch $@

.venv/.dev: $(INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	@touch $@ .venv/.runtime
