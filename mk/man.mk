# Manual pages. Each is a template in packaging/man/ around the tool's own --help text, so no option is
# described twice. `make install` fills in @prefix@ and @docdir@.
MAN_DATE := 2026-12-26
MAN_PAGES := $(TOOLS:%=$(B)/man/%.1) $(B)/man/mp.7

all: $(MAN_PAGES)

# The tool stands for its sources and their headers.
$(B)/man/%.help: $(B)/bin/% packaging/man/help.awk
	@mkdir -p $(@D)
	$(Q)$(CC) $(MP_CPPFLAGS) $(CPPFLAGS) -std=c11 -E -P $$(grep -il '"usage: $* ' tools/$*/*.c) | \
		awk -v tool=$* -f packaging/man/help.awk >$@

define make_page
$(call step,MAN)
$(Q)awk -v version=$(VERSION) -v date=$(MAN_DATE) -f packaging/man/page.awk $(wordlist 1,2,$^) >$@
endef

$(B)/man/%.1: $(B)/man/%.help packaging/man/%.1.in packaging/man/page.awk mk/man.mk
	$(make_page)

$(B)/man/mp.7: $(B)/man/mprun.help packaging/man/mp.7.in packaging/man/page.awk mk/man.mk
	$(make_page)
