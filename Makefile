# Needs Python and make. Everything else is fetched into this folder on first use.
PYTHON ?= python3
UV ?= $(or $(shell command -v uv 2>/dev/null),$(CURDIR)/.tools/bin/uv)
RUN = "$(UV)" run --no-sync

# Benchmarks that time something run alone. The others run BENCH_JOBS at once, on a thread each.
BENCH_JOBS ?= 2
TIMED = costa_cameras costa_speed photo_speed qisk_speed
UNTIMED = $(filter-out %_data $(TIMED) openset_fit,$(basename $(notdir $(wildcard benchmarks/*_*.py))))
BENCH = UV="$(UV)" SHIFTKIT_CACHE="$(CURDIR)/out/bench/cache" $(RUN) python
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.DEFAULT_GOAL := help
.PHONY: help install demo test test-fast test-install lint format build docs bench bench-quick

help: ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "  make %-13s %s\n", $$1, $$2}' Makefile

install: ## Set up .venv with all three packages, fetching uv if it is missing
	@command -v "$(UV)" >/dev/null || $(PYTHON) -m pip install --quiet --target .tools uv \
		|| { $(PYTHON) -m venv .tools && .tools/bin/pip install --quiet uv; }
	"$(UV)" sync --frozen --all-packages --all-extras --inexact

demo: install ## Run all three packages on small input, and write their reports
	$(RUN) qisk demo --out out/qisk-demo
	$(RUN) costa demo --out out/costa-demo
	$(RUN) camit demo --out out/camit-demo
	@echo; echo "Open these reports in a browser:"; ls -1 "$(CURDIR)"/out/*-demo/report.html

test: install ## Run the tests; set SHIFTKIT_DATA to include those on real data
	@# Compile qisk's kernels once, or each test worker would.
	$(RUN) python -c "from qisk.stream import warm_up; warm_up()"
	$(RUN) pytest -n 2 --dist loadfile

test-fast: install ## Run the quick tests, which need no downloads, browser or real data
	$(RUN) pytest -n 2 --dist loadfile -m "not (slow or hub or data or install)"

test-install: install ## Install each package alone, from a wheel and a git URL and with each extra, and run it
	UV="$(UV)" $(RUN) pytest -m install tests/test_install.py

lint: install ## Check style and types
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy -p shiftkit -p costa -p qisk -p camit

format: install ## Fix what ruff can fix
	$(RUN) ruff check --fix-only .
	$(RUN) ruff format .

build: install ## Build the three wheels and sdists into dist/, and check them
	for package in costa qisk camit; do "$(UV)" build packages/$$package --out-dir dist || exit 1; done
	$(RUN) twine check --strict dist/*

docs: install ## Build the manual, with the API reference, as a site in out/site
	"$(UV)" sync --frozen --all-packages --all-extras --group docs --inexact
	$(RUN) zensical build --strict

bench-quick: install ## Measure one table of each package with fewer seeds and peers, into out/bench-quick; needs SHIFTKIT_DATA
	SHIFTKIT_QUICK=1 $(RUN) python benchmarks/openset_subjects.py examples
	SHIFTKIT_QUICK=1 $(RUN) python benchmarks/qisk_tables.py tables
	SHIFTKIT_QUICK=1 $(RUN) python benchmarks/camit_suggest.py loop

bench: install ## Measure every figure in the docs again; needs SHIFTKIT_DATA
	"$(UV)" sync --frozen --all-packages --all-extras --group bench --inexact
	$(ONE_THREAD) $(MAKE) -j $(BENCH_JOBS) out/bench/openset_fit.done $(UNTIMED:%=out/bench/%.done)
	$(MAKE) -j 1 $(TIMED:%=out/bench/%.done)
	$(BENCH) benchmarks/pages.py
	$(BENCH) benchmarks/pictures.py

out/bench/%.done: out/bench/%.started
	$(BENCH) benchmarks/$*.py
	@touch $@

# A benchmark resumes from its folder until the code that it measures changes. Then it starts afresh.
family = $(firstword $(subst _, ,$1))
code = $(shell find benchmarks/common.py benchmarks/$(call family,$1)_*.py shared/src \
	packages/$(subst photo,c*,$(subst openset,costa,$(call family,$1)))/src -name '*.py')
weights = $(if $(filter openset_fit qisk_% camit_filter,$1),,out/bench/openset_fit.done)
.PRECIOUS: out/bench/%.started out/bench/%.done
.SECONDEXPANSION:
out/bench/%.started: $$(call code,$$*) $$(call weights,$$*)
	rm -rf out/bench/$*
	@mkdir -p $(@D) && touch $@
