# `make coverage` runs tests in a counting build, and fails if too few of libfmt's lines ran.
COVERAGE_PERCENT := 95
COVERAGE_E2E ?= $(wildcard tests/e2e/test_corpus.py tests/e2e/test_diagnosis.py \
	tests/e2e/test_ordinary_files.py tests/e2e/test_repair.py tests/e2e/test_merge.py)

.PHONY: coverage
coverage:
	$(Q)mkdir -p $(B)/coverage && find $(B)/coverage -name '*.gcda' -delete
	$(Q)$(MAKE) --no-print-directory check B=$(B)/coverage CFLAGS='-O1 -g' INSTRUMENT=--coverage \
		PYTEST_FLAGS='-n auto $(COVERAGE_E2E)'
	$(Q)$(PYTHON) scripts/coverage.py $(B)/coverage/obj libfmt $(COVERAGE_PERCENT)
