.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
SHELL := /bin/bash
MAKEFLAGS += --no-builtin-rules --no-print-directory -j$(shell nproc)

BUILD     := build
NGINX_DEV := /usr/share/nginx/src
MODULE    := $(BUILD)/ngx_http_rivet_module.so
AUTO      := $(BUILD)/nginx

SOURCES := $(sort $(shell find ngx_rivet_module -name node_modules -prune -o -name "*.c" -print))
OBJECTS := $(SOURCES:%.c=$(BUILD)/obj/%.o)
STAMP   := $(AUTO)/configured

CFLAGS   ?= -O2 -g -fstack-protector-strong -D_FORTIFY_SOURCE=2
LDFLAGS  ?= -Wl,-z,relro -Wl,-z,now
WARNINGS := -Wall -Wextra -Wpointer-arith -Wno-unused-parameter -Werror
INCLUDES := -iquote ngx_rivet_module -I $(AUTO) \
    $(addprefix -I $(NGINX_DEV)/src/, \
        core event event/modules event/quic os/unix http http/modules \
        http/v2 http/v3)
LIBS     := -lcurl -lcrypto -lyajl -lexpat -lpthread -lm

PROVIDE := ngx_rivet_module/packaging/provide

COMPILE = $(CC) -c -pipe -fPIC -fno-semantic-interposition $(WARNINGS) \
    $(INCLUDES) $(CPPFLAGS) $(CFLAGS)
LINK    = $(CC) -shared -Wl,-Bsymbolic $(LDFLAGS)

.PHONY: all demo install deb clean

all: $(MODULE)

# nginx's configure writes the feature headers and the table of modules.
$(STAMP): config
	@$(PROVIDE) cc libc nginx nginx-dev libcurl libssl libyajl libexpat \
	    ca-certificates > /dev/null
	@echo "configure $(AUTO)"
	@rm -rf $(AUTO) && mkdir -p $(AUTO)
	@cd $(NGINX_DEV) && . ./conf_flags && ./configure "$${NGX_CONF_FLAGS[@]}" \
	    --add-dynamic-module=$(CURDIR) \
	    --builddir=$(abspath $(AUTO)) \
	    > $(abspath $(AUTO))/log 2>&1 || { cat $(abspath $(AUTO))/log; exit 1; }
	@touch $@

# "config" writes this too, but only once.
DASHBOARD := ngx_rivet_module/http/api/dashboard

$(AUTO)/ngx_rivet_dashboard.h: $(wildcard $(DASHBOARD)/*) $(STAMP)
	@sh $(DASHBOARD)/embed > $@

$(BUILD)/obj/$(DASHBOARD)/dashboard.o: $(AUTO)/ngx_rivet_dashboard.h

$(BUILD)/obj/%.o: %.c $(STAMP)
	@echo "cc $<"
	@mkdir -p $(@D)
	@$(COMPILE) -MMD -MP -o $@ $<

$(BUILD)/obj/modules.o: $(STAMP)
	@mkdir -p $(@D)
	@$(COMPILE) -o $@ $(AUTO)/ngx_http_rivet_module_modules.c

$(MODULE): $(OBJECTS) $(BUILD)/obj/modules.o
	@echo "link $@"
	@$(LINK) -o $@.new $^ $(LIBS) && mv $@.new $@

demo: $(MODULE)
	@docs/examples/demo

# The same files as the package's.  Those under /etc are kept if they exist.
AVAILABLE := /usr/share/nginx/modules-available/mod-http-rivet.conf
ETC       := $(DESTDIR)/etc/nginx

install: $(MODULE)
	install -D -m 644 -t $(DESTDIR)/usr/lib/nginx/modules $(MODULE)
	install -d $(ETC)/modules-enabled $(ETC)/sites-available \
	    $(DESTDIR)$(dir $(AVAILABLE)) $(DESTDIR)/var/lib/nginx/rivet
	echo 'load_module modules/$(notdir $(MODULE));' > $(DESTDIR)$(AVAILABLE)
	ln -sf $(AVAILABLE) $(ETC)/modules-enabled/50-mod-http-rivet.conf
	cp -n ngx_rivet_module/conf/rivet_params $(ETC)/
	cp -n ngx_rivet_module/conf/rivet $(ETC)/sites-available/

deb: $(STAMP)
	@$(PROVIDE) dpkg-buildpackage dh build-essential > /dev/null
	@rm -rf $(BUILD)/deb && mkdir -p $(BUILD)/deb/source
	@tar -c --exclude=ngx_rivet_module/worker config ngx_rivet_module \
	    -C ngx_rivet_module/packaging debian | tar -x -C $(BUILD)/deb/source
	@cd $(BUILD)/deb/source && MAKEFLAGS= dpkg-buildpackage -b --no-sign \
	    > ../log 2>&1 || { tail -n 40 ../log; exit 1; }
	@mv $(BUILD)/deb/*.deb $(BUILD) && ls $(BUILD)/*.deb

clean:
	rm -rf $(BUILD)

include t/lib/tests.mk t/lib/lint.mk

-include $(OBJECTS:.o=.d)
