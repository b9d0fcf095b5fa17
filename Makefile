PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt

.PHONY: install demo test test-all test-quick test-live lint bench dashboards image try-systemd try-image

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/tweetwatch demo

test: lint test-all

test-all: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal

test-quick: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal tests/unit tests/simulation

# Calls the real providers, with the keys in the environment. --confcutdir keeps those variables.
test-live: .venv/.installed-dev
	$(BIN)/pytest --confcutdir tests/live tests/live

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# benchmarks.labelled scores series that are not in this repository; SERIES names their directory.
bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks.cost
	$(BIN)/python -m benchmarks.budgets
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m benchmarks.spikes
	$(BIN)/python -m benchmarks.topics
	$(if $(SERIES),$(BIN)/python -m benchmarks.labelled $(SERIES))
	$(BIN)/python -m benchmarks.prompts
	$(BIN)/python -m benchmarks.labels
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.delivery
	$(BIN)/python -m benchmarks.reading
	$(BIN)/python -m benchmarks.kills sqlite
	$(BIN)/python -m benchmarks.kills postgresql
	$(BIN)/python -m benchmarks.kills sqlite --migration --kills 35
	$(BIN)/python -m benchmarks.kills postgresql --migration --kills 35

dashboards: .venv/.installed
	$(BIN)/python deploy/grafana/generate.py

# BUILD can be "podman build" or "buildah bud"; IMAGE_FLAGS are passed on to it.
BUILD ?= docker build
image:
	$(BUILD) $(IMAGE_FLAGS) --file deploy/Dockerfile --tag tweetwatch .

# These two need root. See docs/deployment.md.
TRIAL ?= build/trial
try-systemd: $(TRIAL)/debian $(TRIAL)/wheels
	deploy/trial/systemd.sh $(TRIAL)

try-image: $(TRIAL)/debian $(TRIAL)/wheels
	deploy/trial/image.sh $(TRIAL)

$(TRIAL)/debian:
	rm -rf $@.partial && mkdir -p $@.partial
	debootstrap --variant=minbase \
	  --include=curl,dbus,iproute2,linux-image-cloud-amd64,systemd-sysv \
	  bookworm $@.partial
	mv $@.partial $@

$(TRIAL)/wheels: pyproject.toml constraints.txt
	rm -rf $@
	$(PYTHON) -m pip wheel --quiet --wheel-dir $@ --constraint constraints.txt . hatchling
	rm $@/tweetwatch-*.whl

TOO_OLD := tweetwatch needs Python 3.15 or later; try make PYTHON=python3.15
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "$(TOO_OLD)")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	@touch .venv/.installed $@
