PYTHON ?= python3
INSTALL = .venv/bin/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test test-all lint

run: .venv/installed
	.venv/bin/tallywood serve --demo $(ARGS)

test: .venv/installed-for-tests
	.venv/bin/pytest -m "not slow" $(ARGS)

test-all: .venv/installed-for-tests
	.venv/bin/pytest $(ARGS)

lint: .venv/installed-for-tests
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip .venv/library
	$(INSTALL) .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | .venv/bin/pip .venv/library
	$(INSTALL) '.[test,dask,postgres,s3]'
	touch $@ .venv/installed

# The editable install alone loses to any folder named tallywood where Python starts, such as this clone.
.venv/library: | .venv/bin/pip
	mkdir $@ && ln -s ../../tallywood $@/
	cd .venv/lib/python*/site-packages && echo ../../../library > tallywood-library.pth

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tallywood needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
