# Linters.  Included by the top Makefile; FILES="a.c b.mjs" narrows them.

FILES ?= $(shell find config .ci docs ngx_rivet_module t \
    -name node_modules -prune -o -type f -print 2> /dev/null)

starting_with = $(shell awk 'FNR == 1 && /^#!.*$(1)/ { print FILENAME } \
    { nextfile }' $(FILES))

LINT_C      := $(filter %.c %.h,$(FILES))
LINT_JS     := $(filter %.mjs %.js,$(FILES))
LINT_SHELL   = $(filter config %.sh,$(FILES)) $(call starting_with,sh$$)
LINT_PYTHON  = $(sort $(filter %.py,$(FILES)) $(call starting_with,python))
TIDY        := $(addprefix tidy/,$(filter %.c,$(FILES)))

.PHONY: lint lint-tools lint-format lint-js lint-shell lint-python format $(TIDY)

lint: lint-format lint-js lint-shell lint-python $(TIDY)

lint-tools: $(STAMP)
	@$(PROVIDE) clang-format clang-tidy shellcheck mypy aiohttp > /dev/null

lint-format: lint-tools
	@$(if $(LINT_C),clang-format --dry-run --Werror $(LINT_C))

format: lint-tools
	@clang-format -i $(LINT_C)

$(TIDY): tidy/%: lint-tools
	@set -o pipefail; clang-tidy --quiet $* -- $(WARNINGS) $(INCLUDES) \
	    -iquote t/lib/c 2>&1 | sed '/^[0-9]* warnings\? generated/d'

lint-js: test-tools
	@$(if $(LINT_JS),$(WITH_NODE) \
	    t/node_modules/.bin/eslint -c t/eslint.config.mjs $(LINT_JS))
	@$(if $(filter ngx_rivet_module/worker/%,$(FILES)),$(WITH_NODE) \
	    t/node_modules/.bin/tsc -p ngx_rivet_module/worker)
	@$(if $(filter $(DASHBOARD)/%,$(FILES)),$(WITH_NODE) \
	    t/node_modules/.bin/tsc -p $(DASHBOARD))

lint-shell: lint-tools
	@$(if $(strip $(LINT_SHELL)),shellcheck -x $(LINT_SHELL))

lint-python: lint-tools
	@$(if $(LINT_PYTHON),mypy --strict --no-error-summary --scripts-are-modules \
	    --python-executable /usr/bin/python3 --cache-dir $(BUILD)/mypy $(LINT_PYTHON))
