# The recorder of `mprun --keep` as a program of its own, for tests/e2e/test_keep_history.py.
check-e2e: $(B)/tests/recorder

$(B)/tests/recorder: $(call objects,tests/programs/recorder) $(ARCHIVES)
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $^ -Wl,--as-needed $(REPORT_LIBS) $(FMT_LIBS) -o $@
