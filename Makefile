PYTHON ?= python3
BIN := .venv/bin
KERNEL_TEST_TOOLS := pytest pytest-timeout nbval hypothesis pexpect pandas polars

.PHONY: lab test lint test-kernels test-binder tutorials catalogue benchmark

# JupyterLab saves by itself, so it gets copies: the originals are tests. The copies have no
# output, which after a reload would pass for something that had happened here.
lab: .venv/tutorials
	mkdir -p scratch
	for notebook in notebooks/*.ipynb; do \
		[ -e "scratch/$${notebook##*/}" ] || $(BIN)/jupyter nbconvert "$$notebook" \
			--to notebook --ClearOutputPreprocessor.enabled=True --output-dir scratch \
			--log-level ERROR || exit; done
	cd scratch && ../$(BIN)/jupyter lab --LabApp.default_url=/lab/tree/01-first-chat.ipynb \
		$$([ "$$(id -u)" = 0 ] && echo --allow-root) $(ARGS)

test: .venv/test
	$(BIN)/pytest --nbval $(ARGS)

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The kernel tests on what repo2docker and Colab ship, against the package as a user installs it.
test-kernels:
	$(call test-on,repo2docker,ipykernel==7.0.1)
	$(call test-on,colab,'ipykernel==6.17.*' 'ipython==7.34.*' 'ipywidgets==7.7.*')

define test-on
	$(PYTHON) -m venv .venv-$(1)
	.venv-$(1)/bin/pip install --quiet . $(KERNEL_TEST_TOOLS) $(2)
	.venv-$(1)/bin/pytest tests/notebook tests/frontends
endef

# The tutorials in the environment that binder/ describes. micromamba or uv supplies its Python.
test-binder: version := $(subst python-,,$(shell cat binder/runtime.txt))
test-binder:
	rm -rf .venv-binder
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix ./.venv-binder -c conda-forge python=$(version) pip; \
	else uv venv --quiet --seed --python $(version) .venv-binder; fi
	.venv-binder/bin/python --version | grep -F 'Python $(version).'
	.venv-binder/bin/pip install --quiet -r binder/requirements.txt
	.venv-binder/bin/pip install --quiet hypothesis nbval pytest-timeout
	.venv-binder/bin/pytest --nbval notebooks

benchmark: .venv/benchmark
	$(BIN)/python -m benchmarks $(ARGS)

# Stores fresh output in the tutorials. Read the diff before you commit it.
tutorials: .venv/test
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False notebooks/*.ipynb

# Brings the translations' lists of messages up to date with the source.
catalogue: .venv/test
	$(BIN)/python -m tests.view.catalogue

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Needs Python 3.11+: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/tutorials .venv/test .venv/lint .venv/benchmark: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@
