# Each target sets up what it needs under .venv. Pick another Python with:
#   make test PYTHON=python3.13 VENV=.venv313
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NODE_PEER := tests/node/node_modules

.PHONY: demo test test-lowest test-as-macos soak lint bench screenshots agents

demo: $(VENV)/.product
	@$(BIN)/taskpanel demo

test: $(VENV)/.tools $(NODE_PEER)
	$(BIN)/pytest -n auto $(ARGS)

# The same tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest:
	$(MAKE) test VENV=.venv-lowest PINS="$$(sed -nE 's/.*"([a-z-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml | xargs)"

# The vendors and the store, with psutil and a watcher that is silent about files held open.
test-as-macos:
	$(MAKE) test ARGS="--as-macos tests/agents tests/store tests/system tests/vendors"

soak: $(VENV)/.tools $(NODE_PEER)
	$(BIN)/pytest -m soak -rP --show-capture=stdout $(ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.tools
	$(BIN)/python -m benchmarks $(ARGS)

# Holds the newest release of each agent to the contract test. ARGS=--record renews the recordings.
agents: $(VENV)/.tools
	$(BIN)/python -m tests.real_agents $(ARGS)

screenshots: $(VENV)/.tools
	$(BIN)/python -m screenshots $(ARGS)

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.tools: $(VENV)/.product
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]' $(PINS)
	@touch $@

# Without npm, the tests that need Node are skipped and say why.
$(NODE_PEER): tests/node/package.json
	-npm install --prefix tests/node --no-package-lock --no-audit --no-fund --silent && touch $@
