# `make coverage` runs the suites of the lowest layers in a counting build. It fails if too few of
# the lines of any one layer ran.
COVERAGE_PERCENT := 95
COVERED := libfmt lib/tail lib/base
COVERAGE_SUITES := $(filter format_% tail_% base_% drain quantities secrets text times,$(UNIT_SUITES))

.PHONY: coverage
coverage:
	$(Q)mkdir -p $(B)/coverage && find $(B)/coverage -name '*.gcda' -delete
	$(Q)$(MAKE) --no-print-directory $(COVERAGE_SUITES:%=$(B)/coverage/tests/%.run) B=$(B)/coverage \
		CFLAGS=-O1 INSTRUMENT=--coverage ARCHIVES="$(patsubst %,$(B)/coverage/lib/libmp%.a,tail fmt base)"
	$(Q)$(PYTHON) scripts/coverage.py $(B)/coverage/obj $(COVERAGE_PERCENT) $(COVERED)
