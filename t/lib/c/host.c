#include "host.h"


static ngx_int_t
host_init_process(ngx_cycle_t *cycle)
{
    exit(host_main(cycle));
}


static ngx_core_module_t host_module_ctx = { ngx_string("host"), NULL, NULL };

static ngx_module_t host_module = {
    NGX_MODULE_V1,
    .ctx = &host_module_ctx,
    .type = NGX_CORE_MODULE,
    .init_process = host_init_process,
};

ngx_module_t *ngx_modules[] = { &host_module, NULL };
char         *ngx_module_names[] = { "host_module", NULL };
