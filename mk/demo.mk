.PHONY: demo
demo: all $(B)/demo/server
	$(Q)demo/run $(B)

$(B)/demo/server: demo/server.c
	$(call step,CC)
	$(Q)$(CC) -std=c11 -D_GNU_SOURCE $(MP_WARNINGS) $(if $(WERROR),-Werror) -O1 -g $< -o $@
