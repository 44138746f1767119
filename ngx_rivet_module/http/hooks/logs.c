#include "http/hooks/logs.h"

typedef struct {
    ngx_log_t *head;
    ngx_log_t  real; /* what the head was */
} ngx_http_rivet_log_t;

static void (*ngx_http_rivet_edit_line)(ngx_str_t *line);


ngx_int_t
ngx_http_rivet_around_access_logs(ngx_conf_t *cf, ngx_http_handler_pt first,
                                  ngx_http_handler_pt last)
{
    ngx_array_t               *phase;
    ngx_http_handler_pt       *h;
    ngx_http_core_main_conf_t *cmcf;

    cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    phase = &cmcf->phases[NGX_HTTP_LOG_PHASE].handlers;

    if (ngx_array_push_n(phase, 2) == NULL) {
        return NGX_ERROR;
    }

    h = phase->elts;
    ngx_memmove(&h[1], &h[0], (phase->nelts - 2) * sizeof(ngx_http_handler_pt));

    h[0] = first;
    h[phase->nelts - 1] = last;

    return NGX_OK;
}


static void
ngx_http_rivet_log_writer(ngx_log_t *log, ngx_uint_t level, u_char *buf,
                          size_t len)
{
    ngx_str_t line = { len, buf };

    ngx_http_rivet_edit_line(&line);
}


static void
ngx_http_rivet_log_restore(void *data)
{
    ngx_http_rivet_log_t *log = data;

    log->head->writer = log->real.writer;
    log->head->next = log->real.next;
}


static ngx_int_t
ngx_http_rivet_log_prepend(ngx_pool_t *pool, ngx_log_t *head)
{
    ngx_pool_cleanup_t   *cln;
    ngx_http_rivet_log_t *log;

    if (head->writer == ngx_http_rivet_log_writer) {
        return NGX_OK;
    }

    cln = ngx_pool_cleanup_add(pool, sizeof(ngx_http_rivet_log_t));
    if (cln == NULL) {
        return NGX_ERROR;
    }

    cln->handler = ngx_http_rivet_log_restore;

    log = cln->data;
    log->head = head;
    log->real = *head;

    head->writer = ngx_http_rivet_log_writer;
    head->next = &log->real;

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_edit_error_logs(ngx_cycle_t *cycle, ngx_array_t *levels,
                               void (*edit)(ngx_str_t *line))
{
    ngx_int_t                 rc = NGX_OK;
    ngx_uint_t                i;
    ngx_listening_t          *ls = cycle->listening.elts;
    ngx_http_conf_ctx_t      *level = levels->elts;
    ngx_http_core_loc_conf_t *clcf;

    ngx_http_rivet_edit_line = edit;

    for (i = 0; rc == NGX_OK && i < levels->nelts; i++, level++) {
        clcf = ngx_http_get_module_loc_conf(level, ngx_http_core_module);
        rc = ngx_http_rivet_log_prepend(cycle->pool, clcf->error_log);
    }

    for (i = 0; rc == NGX_OK && i < cycle->listening.nelts; i++) {
        if (ls[i].handler == ngx_http_init_connection) {
            rc = ngx_http_rivet_log_prepend(cycle->pool, &ls[i].log);
        }
    }

    return rc;
}
