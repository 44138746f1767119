# Tests.  Included by the top Makefile, and run from there.

# The engine, package, soak and stress tests have targets of their own.
TESTS ?= $(filter-out t/engine/% t/package/% t/soak/% t/stress/%,$(wildcard t/*/*.test.mjs))

# A recipe's prefix that puts a recent enough node, and its npm, on PATH.
WITH_NODE = node=$$($(PROVIDE) node) && PATH=$${node%/*}:$$PATH &&
NPM_STAMP := t/node_modules/.package-lock.json

SAN     := $(BUILD)/sanitized
UNITS   := $(patsubst t/%.c,$(BUILD)/%.so,$(wildcard t/unit/*.c))
FUZZERS := $(patsubst t/%.c,$(BUILD)/%.so,$(wildcard t/fuzz/*.c))

RUN = $(WITH_NODE) $(1) node t/lib/run.mjs

# The files whose gateways can be another nginx.
INTEGRATION = $(filter-out t/unit/% t/fuzz/% $(addprefix %/,$(addsuffix .test.mjs, \
    allocations demo model)),$(TESTS))

.PHONY: test test-tools test-stores test-seaweedfs test-ceph \
    test-engine test-package test-static \
    test-dynamic test-sanitize test-container test-matrix test-hooks \
    model soak stress bench mutant

# Test files run make too, and at the same time; what they share is built first.
test-seaweedfs test-ceph test-static test-dynamic test-sanitize: $(SAN)/product.a
test: $(if $(filter t/store/% %/allocations.test.mjs,$(TESTS)),$(SAN)/product.a)

test: $(MODULE) test-tools $(if $(filter t/unit/%,$(TESTS)),$(UNITS)) \
        $(if $(filter t/fuzz/%,$(TESTS)),$(FUZZERS))
	@$(RUN) $(TESTS)

STORE_TESTS := $(wildcard t/store/*.test.mjs t/broadcast/*.test.mjs)

test-stores:
	@$(MAKE) test-seaweedfs
	@$(MAKE) test-ceph

test-seaweedfs: $(MODULE) test-tools
	@$(call RUN,RIVET_S3=seaweedfs) $(STORE_TESTS)

# Trixie's Ceph rejects a quoted If-Match, which the tests' own client sends.
test-ceph: $(MODULE) test-tools
	@$(call RUN,RIVET_S3=ceph) $(STORE_TESTS)
	@$(call RUN,RIVET_S3=old-ceph) t/store/{contract,demands}.test.mjs

# A network with only loopback: the engine has a telemetry client built in,
# and the package's site has fixed ports.
ISOLATED = unshare --net $$( ((EUID)) && echo --map-current-user --keep-caps) \
    sh -c 'ip link set lo up && exec "$$@"' -

test-engine: $(MODULE) test-tools
	@$(PROVIDE) ip minio > /dev/null
	@$(call RUN,$(ISOLATED)) t/engine/*.test.mjs

test-package: deb test-tools
	@$(PROVIDE) ip git minio > /dev/null
	@t/package/make-roots $(BUILD)
	@$(call RUN,$(ISOLATED)) t/package/install.test.mjs

test-container: $(MODULE) test-tools
	@$(PROVIDE) buildah yq ip minio > /dev/null
	@t/package/make-images $(BUILD)
	@$(call RUN,$(ISOLATED)) t/package/container.test.mjs

# The files that http/hooks names as the tests of its assumptions, and the cache.
HOOK_TESTS = $(sort $(wildcard t/cache/*.test.mjs t/matrix/*.test.mjs) $(shell \
    sed -n 's|.*Test: \([a-z/-]*\),.*|t/\1.test.mjs|p' ngx_rivet_module/http/hooks/*.h))

# WordPress takes too long to install a second time in CI.
test-hooks:
	@$(MAKE) test TESTS="$(filter-out %/wordpress.test.mjs,$(HOOK_TESTS))"

SUITES ?= bookworm trixie sid old-libcurl

# These need the npm registry or a browser, and test nothing of nginx's.
NOT_IN_ROOTS := t/worker/package.test.mjs t/dashboard/dashboard.test.mjs

test-matrix:
	@TESTS="$(filter-out $(NOT_IN_ROOTS),$(INTEGRATION))" t/matrix/all $(SUITES)

model:
	@t/model/check

soak: $(MODULE) $(BUILD)/die_locked.so test-tools
	@$(WITH_NODE) node --test-reporter=spec t/soak/soak.test.mjs

stress: $(MODULE) test-tools
	@$(PROVIDE) wrk nginx-lua > /dev/null
	@$(WITH_NODE) node --test-reporter=spec t/stress/stress.test.mjs

$(BUILD)/die_locked.so: t/soak/die_locked.c $(STAMP)
	@$(CC) -shared -fPIC $(WARNINGS) $(INCLUDES) -o $@ $<

bench: $(MODULE) test-tools
	@$(PROVIDE) wrk h2load haproxy nats-server nginx-lua ip minio > /dev/null
	@$(WITH_NODE) $(ISOLATED) node t/bench/run.mjs $(ROWS)

test-tools: node_modules

# Through this link, the npm package and the examples find their libraries.
node_modules: | $(NPM_STAMP)
	@ln -sfn t/node_modules $@

$(NPM_STAMP): t/package-lock.json | $(STAMP)
	@$(WITH_NODE) cd t && npm ci --ignore-scripts
	@touch $@


# The integration tests on an nginx built from the source tree NGINX_SRC.

FROM_SOURCE = $(abspath $(BUILD))/$@
SANITIZE   := -fsanitize=address,undefined -fno-sanitize-recover=all \
    -fno-sanitize=nonnull-attribute,pointer-overflow

test-static:   CONFIGURE = --add-module=$(CURDIR)
test-dynamic:  CONFIGURE = --add-dynamic-module=$(CURDIR)
test-dynamic:  LOAD = $(FROM_SOURCE)/objs/$(notdir $(MODULE))
test-sanitize: CONFIGURE = --add-module=$(CURDIR) --with-cc=clang \
    --with-cc-opt="-O1 -DNGX_DEBUG_PALLOC=1 $(SANITIZE) \
        -fsanitize-ignorelist=$(CURDIR)/t/lib/c/sanitize.ignore" \
    --with-ld-opt="$(SANITIZE)"

test-static test-dynamic test-sanitize: $(MODULE) test-tools
	@test -d "$(NGINX_SRC)/src/core" \
	    || { echo "usage: make $@ NGINX_SRC=DIR, an nginx source tree"; exit 1; }
	@rm -rf $(FROM_SOURCE) && cp -r $(NGINX_SRC) $(FROM_SOURCE)
	@echo "building nginx in $(FROM_SOURCE)"
	@cd $(FROM_SOURCE) && . $(NGINX_DEV)/conf_flags \
	    && { ./configure "$${NGX_CONF_FLAGS[@]}" $(CONFIGURE) && $(MAKE); } \
	    > log 2>&1 || { tail -n 40 log; exit 1; }
	@$(call RUN,RIVET_NGINX=$(FROM_SOURCE)/objs/nginx RIVET_MODULE=$(LOAD)) \
	    $(INTEGRATION)


# The module with $(ORIGINAL) replaced by $(MUTANT)/mutant.c; see mutant.mjs.
mutant: $(filter-out $(ORIGINAL:%.c=$(BUILD)/obj/%.o),$(OBJECTS)) \
        $(BUILD)/obj/modules.o
	@$(COMPILE) -w -o $(MUTANT)/mutant.o $(MUTANT)/mutant.c
	@$(LINK) -o $(MUTANT)/mutant.so $(MUTANT)/mutant.o $^ $(LIBS)


# Unit tests and fuzzers are nginx modules, so the installed nginx gives them
# its real pools and string functions.  They link with a sanitized copy of the
# product, whose allocations go through allocations.c.

SAN_FLAGS   := $(SANITIZE) -shared-libasan
SAN_OBJECTS := $(SOURCES:%.c=$(SAN)/%.o)
SAN_RUNTIME  = $$(clang -print-file-name=libclang_rt.$(1)-$$(uname -m).$(2))
WRAPS        = $(addprefix -Wl$(COMMA)--wrap=, \
    $(shell sed -n 's/^WRAP[A-Z_]*.\([a-z_]*\),.*/\1/p' t/lib/c/allocations.c))
COMMA       := ,

$(SAN)/tools: | $(STAMP)
	@$(PROVIDE) clang libclang-rt llvm-symbolizer > /dev/null
	@mkdir -p $(@D) && ln -sf $(call SAN_RUNTIME,asan,so) $(SAN)/libasan.so && touch $@

$(SAN)/%.o: %.c $(STAMP) | $(SAN)/tools
	@echo "cc (sanitized) $<"
	@mkdir -p $(@D)
	@clang -c -fPIC -gline-tables-only $(SAN_FLAGS) -fsanitize=fuzzer-no-link \
	    $(WARNINGS) $(INCLUDES) -iquote t/lib/c -MMD -MP -o $@ $<

$(SAN)/product.a: $(SAN_OBJECTS) | $(SAN)/tools
	@rm -f $@ && ar qcsT $@ $^

SAN_COMMON := $(SAN)/t/lib/c/host.o $(SAN)/t/lib/c/allocations.o $(SAN)/product.a
SAN_LINK    = mkdir -p $(@D) && clang -shared -Wl,-Bsymbolic $(SAN_FLAGS) \
    $(WRAPS) -o $@ $^ $(LIBS)

$(BUILD)/unit/%.so: $(SAN)/t/unit/%.o $(SAN)/t/lib/c/unit.o $(SAN_COMMON)
	@$(SAN_LINK)

$(BUILD)/fuzz/%.so: $(SAN)/t/fuzz/%.o $(SAN)/t/lib/c/fuzz.o $(SAN_COMMON)
	@$(SAN_LINK) $(call SAN_RUNTIME,fuzzer_no_main,a) -l:libstdc++.so.6

$(SAN)/$(notdir $(MODULE)): $(SAN_OBJECTS) $(SAN)/t/lib/c/allocations.o \
        $(BUILD)/obj/modules.o
	@$(SAN_LINK)

.PRECIOUS: $(SAN)/%.o

-include $(SAN_OBJECTS:.o=.d) $(wildcard $(SAN)/t/*/*.d $(SAN)/t/lib/c/*.d)
