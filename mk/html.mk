# The HTML report's page. Building embeds its sources with the shell alone; only lint needs Node.js.
PAGE := lib/report/html/page
PAGE_MODULES := data dom units state address rows amounts selection command describe tables \
	heading controls tip causes chart timeline tree colours source flame search sites table main
PAGE_SOURCES := $(PAGE)/page.html $(sort $(wildcard $(PAGE)/*.css)) $(PAGE_MODULES:%=$(PAGE)/%.js)

$(B)/generated/page.c: scripts/embed-page mk/html.mk $(PAGE_SOURCES)
	$(call step,GEN)
	$(Q)scripts/embed-page $(PAGE_SOURCES) >$@

$(B)/obj/page.o: $(B)/generated/page.c
	$(call step,CC)
	$(Q)$(CC) $(MP_CFLAGS) $(CFLAGS) -c $< -o $@

$(B)/lib/libmpreport.a: $(B)/obj/page.o

# The browser tests are skipped in a sanitized build.
check-e2e: export MP_SANITIZED := $(SANITIZE)

NODE_HOME := lib/report/html
NODE_TOOLS := $(NODE_HOME)/node_modules/.bin
NODE_STAMP := $(NODE_HOME)/node_modules/.package-lock.json

.PHONY: lint-page format-page
lint: lint-page
format: format-page

$(NODE_STAMP):
	@echo "The page's linters are missing. Install them with: npm ci --ignore-scripts --prefix $(NODE_HOME)" >&2; exit 1

lint-page: $(NODE_STAMP)
	$(Q)$(NODE_TOOLS)/prettier --log-level warn --check $(PAGE) $(NODE_HOME)/eslint.config.js
	$(Q)$(NODE_TOOLS)/eslint -c $(NODE_HOME)/eslint.config.js --max-warnings 0 $(PAGE)
	$(Q)$(NODE_TOOLS)/tsc -p $(PAGE)

format-page: $(NODE_STAMP)
	$(Q)$(NODE_TOOLS)/prettier --log-level warn --write $(PAGE) $(NODE_HOME)/eslint.config.js
