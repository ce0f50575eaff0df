PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test programs benchmark

demo: .venv/installed
	$(BIN)/taxopath predict examples/new.csv

test: .venv/installed-dev programs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest --numprocesses 2

# The pages are tested in Chromium, and Ray's connections are traced. Without these programs, those tests skip.
programs:
	-@if ! (command -v chromium && command -v strace && command -v ip) >/dev/null; then \
		if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
			apt-get update -qq && apt-get install -qq --yes --no-install-recommends chromium strace iproute2 >/dev/null; \
		else echo "Some tests will skip unless you install chromium, strace and iproute2."; fi; \
	fi

# make benchmark DATA="FOLDER..."
benchmark: .venv/installed
	$(BIN)/python benchmarks/run.py $(DATA)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[all]" --group dev
	touch $@
