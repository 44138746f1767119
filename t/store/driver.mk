# Read after the top Makefile, by driver.mjs.  Test files may run it at
# the same time, so each target appears whole.

DRIVEN := $(filter $(SAN)/ngx_rivet_module/store/% $(SAN)/ngx_rivet_module/core/%, \
    $(SAN_OBJECTS))

$(BUILD)/store-driver.so: t/store/driver.c t/lib/c/allocations.c $(DRIVEN)
	@clang -shared -fPIC -gline-tables-only -Wl,-Bsymbolic $(SAN_FLAGS) $(WRAPS) \
	    $(WARNINGS) $(INCLUDES) -o $@.$$$$ $^ $(LIBS) && mv $@.$$$$ $@

$(BUILD)/store-network.so: t/store/network.c | $(STAMP)
	@$(CC) -shared -fPIC $(WARNINGS) -o $@.$$$$ $< && mv $@.$$$$ $@
