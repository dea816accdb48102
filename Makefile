PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-lowest lint benchmarks dist

demo: .venv/installed
	$(BIN)/goso-bench demo

test: lint
	$(BIN)/goso-bench leaderboard check
	$(BIN)/pytest -n 2

# The second install keeps the first one's versions, and adds current test tools.
test-lowest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct --editable '.[models]'
	$(BIN)/uv pip freeze --python .venv-lowest --exclude-editable > .venv-lowest/versions.txt
	$(BIN)/uv pip install --python .venv-lowest --constraints .venv-lowest/versions.txt --editable '.[test]'
	.venv-lowest/bin/goso-bench leaderboard check
	.venv-lowest/bin/pytest $(ARGS)

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

dist: $(BIN)/uv
	$(BIN)/uv build

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[models,$*]'
	touch $@
