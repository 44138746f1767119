/* The input is a method, a URL, and headers as "name:value", one a line. */

#include "fuzz.h"
#include "broadcast/purge_event.h"
#include "core/text.h"
#include "purge/request.h"


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    ngx_int_t                 rc = NGX_OK;
    ngx_str_t                 name, value, text, error;
    ngx_rivet_json_t         *data;
    ngx_rivet_purge_event_t   event;
    ngx_rivet_purge_request_t req = { .pool = pool, .decoded = input->len % 2 };

    req.method = ngx_rivet_text_cut(input, '\n');
    req.url = ngx_rivet_text_cut(input, '\n');

    while (rc == NGX_OK && input->len) {
        value = ngx_rivet_text_cut(input, '\n');
        name = ngx_rivet_text_cut(&value, ':');
        rc = ngx_rivet_purge_request_header(&req, &name, &value);
    }

    rc = rc == NGX_OK ? ngx_rivet_purge_request_event(&req, &data) : rc;

    if (rc != NGX_OK) {
        REQUIRE(rc == NGX_DECLINED && req.fault);
        return;
    }

    /* what is accepted is an event that purges something, as it is read */

    REQUIRE(ngx_rivet_json_print(data, &text) == NGX_OK);

    ngx_rivet_purge_event_read(ngx_rivet_json_parse(pool, &text, 2, &error),
                               &event);

    REQUIRE(!event.fault && !event.urls != !event.prefixes);
    REQUIRE(!event.tagged == (!req.tags || req.everything));
}
