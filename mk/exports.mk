# The tests check an export against speedscope's own schema. Without it they skip, and say so.
SPEEDSCOPE := $(B)/speedscope/node_modules/speedscope/package.json

check-e2e: $(SPEEDSCOPE)

$(SPEEDSCOPE):
	$(call step,NPM)
	-$(Q)npm install --silent --ignore-scripts --no-audit --no-fund --no-save \
		--prefix $(B)/speedscope speedscope@1.25.0
