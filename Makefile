PYTHON ?= python3
PROFILE ?= laptop
BIN := .venv/bin

.PHONY: run test lint pytest lab record findings reference

run: .venv/.core
	$(BIN)/agentlab run --profile "$(PROFILE)" $(if $(OUT),--out "$(OUT)")

test: lint pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests start some hundred processes, which should not each compile the package.
pytest: .venv/.dev
	$(BIN)/python -m compileall -q agentlab
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lab: .venv/.lab
	$(BIN)/jupyter lab --ip=127.0.0.1 --FileContentsManager.preferred_dir=notebooks

# Replace a recording in data/results with the run or the sweep in OUT.
record: .venv/.core
	$(BIN)/python scripts/record.py "$(or $(OUT),runs/$(PROFILE))"

# Write docs/findings.md and the saved outputs of notebooks 04 and later again from the recordings.
findings: .venv/.core
	$(BIN)/python scripts/record.py

# Write docs/reference.md again from the source.
reference: .venv/.core
	$(BIN)/python scripts/reference.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("agentlab needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

EXTRAS_lab := [lab,android,gym,mcp,search,serve,web]
EXTRAS_dev := [lab,dev]
.venv/.core .venv/.lab .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -c constraints.txt -e ".$(EXTRAS_$*)"
	touch $@
