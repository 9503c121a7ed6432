# Names the missing system packages before the compiler stumbles over the first of them.
$(call objects,libfmt $(wildcard lib/*) tools) $(call preload_objects,capture libfmt): | $(B)/prerequisites

$(B)/prerequisites:
	@missing=$$(CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' LDFLAGS='$(LDFLAGS)' scripts/missing build); \
	if [ -n "$$missing" ]; then \
		echo 'The build needs these packages, as Debian names them:'; \
		echo "$$missing" | sed 's/^/    /'; \
		echo 'Install them, or let "scripts/bootstrap build" do it.'; \
		exit 1; \
	fi >&2
	@mkdir -p $(@D) && touch $@
