# BENCH holds arguments for bench/run.py, such as "native --rounds=5". Run it on an idle machine.
.PHONY: bench
bench: all $(B)/programs/churn $(B)/programs/hoard
	$(Q)MP_BUILD=$(abspath $(B)) $(PYTHON) -B bench/run.py $(BENCH)
