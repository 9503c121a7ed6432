# BENCH holds arguments for bench/run.py, such as "native --rounds=5". Run it on an idle machine.
.PHONY: bench
bench: all $(addprefix $(B)/programs/,big_heap churn hoard keep many_stacks residents scan_cost ticker tree)
	$(Q)MP_BUILD=$(abspath $(B)) $(PYTHON) -B bench/run.py $(BENCH)

$(B)/programs/scan_cost: $(B)/obj/bench/scan_cost.o $(B)/lib/libmpsession.a $(B)/lib/libmptail.a $(B)/lib/libmpfmt.a
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $^ $(FMT_LIBS) -o $@
