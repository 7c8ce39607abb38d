PROFILE ?= default
SCENARIOS := default ubuntu rke2 k3s
READY := .venv/ready
SELECT := -m "not slow"

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.cache/collections

# There is one lab.
.NOTPARALLEL:
.PHONY: help demo test test-all lint sanity test-python test-lab test-versions bench lab-up lab-down docs dist lock

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

demo: $(READY) ## Run site, handoff, verify, migrate, rollback and audit on the lab, and clean up (needs root)
	@.venv/bin/python -m tests.demo

test: lint test-python test-lab ## Run the linters, the Python tests and, as root, the lab

test-all: SELECT :=
test-all: SCENARIOS += rocky hgx k0s sysext handoff migrate
test-all: test sanity test-versions ## Also run the long cases, ansible-test sanity and other versions of ansible-core and Python

lint: $(READY) ## Run ruff, mypy, ansible-lint and the documentation checks
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/ansible-lint
	.venv/bin/antsibull-docs lint-collection-docs --plugin-docs --skip-rstcheck .
	.venv/bin/antsibull-changelog lint-changelog-yaml changelogs/changelog.yaml
	.venv/bin/python -m tools.reference --check

sanity: $(READY) ## Run ansible-test sanity, or only its test TEST
	.venv/bin/python -m tools.sanity $(TEST:%=--test %)

test-python: $(READY)
	.venv/bin/pytest -q -rs $(SELECT) tests/unit tests/integration

ifeq ($(shell id -u),0)
test-lab: $(READY)
	trap '.venv/bin/python -m tests.lab down' EXIT INT TERM; \
	for scenario in $(SCENARIOS); do .venv/bin/molecule test --scenario-name $$scenario || exit; done; \
	.venv/bin/pytest -v --durations=5 $(SELECT) tests/system

test-versions: $(READY)
	.venv/bin/pytest -v tests/versions
else
test-lab test-versions:
	@printf '\n%s\n%s\n%s\n\n' '*******************************************************************************' \
	  '*** LEFT OUT ($@): all that needs the lab. Run as root to include it. ***' \
	  '*******************************************************************************' >&2
	@[ "$$CI" != true ]
endif

bench: $(READY) ## Time the PARTS planning, render, site, hosts, migration and nodes (the last four need root)
	@PYTHONPATH=$(ANSIBLE_COLLECTIONS_PATH) .venv/bin/python -m tests.bench $(PARTS)

lab-up: $(READY) ## Start the lab with PROFILE; then run `. .lab/env`
	.venv/bin/python -m tests.lab up $(PROFILE)

lab-down: $(READY) ## Stop the lab and remove every trace of it
	.venv/bin/python -m tests.lab down

docs: $(READY) ## Generate the reference pages
	.venv/bin/python -m tools.reference

dist: $(READY) ## Build the collection's tarball in dist/
	.venv/bin/ansible-galaxy collection build --force --output-path dist

lock: ## Pin requirements/dev.in anew (needs uv)
	uv pip compile --universal --python-version 3.11 --no-header --no-annotate requirements/dev.in -o requirements/dev.txt

$(READY): requirements/dev.txt tools/bootstrap.sh
	@tools/bootstrap.sh
	@touch $@
