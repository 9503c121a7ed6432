# `make coverage` runs libfmt's own suites in a counting build, and fails if too few of its lines ran.
COVERAGE_PERCENT := 95
# Counting the gigabytes that format_limits reads would take longer than all the other suites.
COVERAGE_SUITES := $(filter-out format_limits,$(basename $(notdir $(wildcard tests/unit/format_*.c))))
COVERAGE_SUITES += drain quantities tail_pointer tail_space

.PHONY: coverage
coverage:
	$(Q)mkdir -p $(B)/coverage && find $(B)/coverage -name '*.gcda' -delete
	$(Q)$(MAKE) --no-print-directory $(COVERAGE_SUITES:%=$(B)/coverage/tests/%.run) B=$(B)/coverage \
		CFLAGS=-O1 INSTRUMENT=--coverage ARCHIVES="$(B)/coverage/lib/libmptail.a $(B)/coverage/lib/libmpfmt.a"
	$(Q)$(PYTHON) scripts/coverage.py $(B)/coverage/obj libfmt $(COVERAGE_PERCENT)
