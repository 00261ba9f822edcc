PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: install demo quick test lint benchmark

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	cd examples/support_bot && $(BIN)/python bot.py $(BIN)/oloproof run --prefect

quick: install
	$(BIN)/python -m compileall -q oloproof_core flows deployments
	$(BIN)/pytest --quick --numprocesses 4 --dist worksteal --durations 5

test: install
	$(BIN)/python -m compileall -q oloproof_core flows deployments
	$(BIN)/pytest --numprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PyPI's oloproof has the same command and package names, so it gets an environment of its own.
.venv-peer/installed:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/python -m pip install --quiet oloproof==0.1.0a20
	touch $@

.venv-chat-peers/installed:
	$(PYTHON) -m venv .venv-chat-peers
	.venv-chat-peers/bin/python -m pip install --quiet inspect-ai==0.3.299 pydantic-evals==2.85.0 \
		'pydantic-ai-slim[openai]==2.85.0' 'openai[aiohttp]==3.77.0'
	touch $@

benchmark: install .venv-peer/installed .venv-chat-peers/installed
	$(BIN)/python -m benchmarks --peer .venv-peer/bin/oloproof \
		--chat-peers .venv-chat-peers/bin/python $(ONLY)
