# For tests/e2e/test_keep_history.py: the recorder of `mprun --keep` as a program of its own, and a
# writer of a long capture.
RECORDER_PROGRAMS := $(B)/tests/recorder $(B)/tests/days
check-e2e: $(RECORDER_PROGRAMS)

$(B)/tests/recorder: $(call objects,tests/programs/recorder)
$(B)/tests/days: $(call objects,tests/programs/days)
$(RECORDER_PROGRAMS): $(ARCHIVES)
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(ARCHIVES) -Wl,--as-needed \
		$(REPORT_LIBS) $(FMT_LIBS) -o $@
