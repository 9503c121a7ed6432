# The cost of a scan of resident pages; docs/resident.md gives the results.
$(B)/programs/scan_cost: $(B)/obj/bench/scan_cost.o $(B)/lib/libmpsession.a $(B)/lib/libmpfmt.a
	$(call step,LD)
	$(Q)$(CC) $(MP_SANITIZE) $(CFLAGS) $(LDFLAGS) $^ $(FMT_LIBS) -o $@
