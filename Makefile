PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
TESTED_VERSIONS := --constraint constraints.txt
# A notebook's cells must stay on one worker, and the browser's files must follow each other.
# Many tests wait for a kernel or a socket, so there is one worker more than there are cores.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count(), 7) + 1)')
SIDE_BY_SIDE = -n $(WORKERS) --dist loadfile --no-loadscope-reorder
KERNEL_TEST_TOOLS := pytest pytest-timeout pytest-xdist nbval hypothesis pexpect pandas polars
FRAMEWORKS := tests/backends/agui/frameworks
UV_INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --reinstall-package niu-jupyter

# With this set, each of the hundreds of kernels would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test test-all test-slow test-kernels test-binder test-frameworks test-newest \
	constraints lint tutorials catalogue benchmark

# JupyterLab saves by itself, so it gets copies: the originals are tests. The copies have no
# output, which after a reload would pass for something that had happened here.
lab: $(VENV)/tutorials
	mkdir -p scratch
	cp notebooks/*.csv scratch
	for notebook in notebooks/*.ipynb; do \
		[ -e "scratch/$${notebook##*/}" ] || $(BIN)/jupyter nbconvert "$$notebook" \
			--to notebook --ClearOutputPreprocessor.enabled=True --output-dir scratch \
			--log-level ERROR || exit; done
	cd scratch && ../$(BIN)/jupyter lab --LabApp.default_url=/lab/tree/01-first-chat.ipynb \
		$$([ "$$(id -u)" = 0 ] && echo --allow-root) $(ARGS)

test: $(VENV)/test
	$(BIN)/pytest --nbval $(SIDE_BY_SIDE) -m 'not slow' $(ARGS)

test-all: test test-slow test-kernels test-binder

test-slow: $(VENV)/test
	$(BIN)/pytest $(SIDE_BY_SIDE) -m slow $(ARGS)

lint: $(VENV)/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The kernel tests on what repo2docker and Colab ship, against the package as a user installs it.
test-kernels: $(VENV)/test
	$(call test-on,repo2docker,ipykernel==7.0.1)
	$(call test-on,colab,'ipykernel==6.17.*' 'ipython==7.34.*' 'ipywidgets==7.7.*')

# Jupyter's own packages are left free, as the old ones need old versions of each other.
define test-on
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-$(1)
	grep -Ev '^(ipy|jupyter|widgets|notebook|nbclassic)' constraints.txt > .venv-$(1)/constraints.txt
	$(UV_INSTALL) --python .venv-$(1) --constraint .venv-$(1)/constraints.txt \
		. $(KERNEL_TEST_TOOLS) $(2)
	.venv-$(1)/bin/pytest $(SIDE_BY_SIDE) tests/notebook tests/frontends
endef

# The tutorials in the environment that binder/ describes. micromamba or uv supplies its Python.
test-binder: version := $(subst python-,,$(shell cat binder/runtime.txt))
test-binder: $(VENV)/test
	rm -rf .venv-binder
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix ./.venv-binder -c conda-forge python=$(version); \
	else $(BIN)/uv venv --quiet --python $(version) .venv-binder; fi
	.venv-binder/bin/python --version | grep -F 'Python $(version).'
	$(UV_INSTALL) --python .venv-binder $(TESTED_VERSIONS) -r binder/requirements.txt \
		hypothesis nbval pytest-timeout pytest-xdist
	.venv-binder/bin/pytest --nbval $(SIDE_BY_SIDE) notebooks

# Each agent framework's real server. This rewrites $(FRAMEWORKS)/recorded, which `test` plays.
test-frameworks: $(VENV)/test
	for file in $(FRAMEWORKS)/requirements/*.txt; do \
		folder=.venv-frameworks/$$(basename $$file .txt); \
		$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $$folder && \
		$(BIN)/uv pip install --quiet --python $$folder -r $$file fastapi uvicorn || exit; done
	NIU_TEST_FRAMEWORKS=$(CURDIR)/.venv-frameworks $(BIN)/pytest $(FRAMEWORKS) $(ARGS)

# The same tests on the newest release of everything, in an environment of their own.
test-newest:
	rm -rf .venv-newest
	$(MAKE) VENV=.venv-newest TESTED_VERSIONS= .venv-newest/benchmark lint test test-slow

constraints: test-newest
	.venv-newest/bin/pip freeze --exclude-editable > constraints.txt

benchmark: $(VENV)/benchmark
	$(BIN)/python -m benchmarks $(ARGS)

# Stores fresh output in the tutorials. Read the diff before you commit it.
tutorials: $(VENV)/test
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb

# Brings the translations' lists of messages up to date with the source.
catalogue: $(VENV)/test
	$(BIN)/python -m tests.view.catalogue

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11+: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)

$(addprefix $(VENV)/,tutorials test lint benchmark): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet $(TESTED_VERSIONS) --editable '.[$(@F)]'
	touch $@
