# The simulated runs of tests/e2e/test_growth.py are written with the format's library.
$(B)/programs/growth_runs: $(B)/obj/tests/programs/growth_runs.o $(B)/lib/libmpfmt.a
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $^ $(FMT_LIBS) -lm -o $@
