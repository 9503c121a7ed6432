# The program through which tests/e2e/test_two_readers.py asks libfmt about captures.
programs: $(B)/programs/transcribe
$(B)/programs/transcribe: $(B)/obj/tests/libfmt/transcribe.o $(B)/lib/libmptest.a $(B)/lib/libmpfmt.a
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $^ $(FMT_LIBS) -o $@
