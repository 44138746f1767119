/* GET dashboard: a page that holds no data, and calls the API beside it. */

#include "core/digest.h"
#include "http/api/api.h"


/* The build makes this file with the script "embed". */
static const u_char ngx_http_rivet_page[] = {
#include <ngx_rivet_dashboard.h>
    '\0'
};


/* The hash by which a policy allows what is between two tags of the page. */

static ngx_int_t
ngx_http_rivet_dashboard_hash(const char *open, const char *close,
                              ngx_str_t *hash)
{
    u_char    digest[NGX_RIVET_DIGEST_LEN];
    ngx_str_t text;

    text.data =
        (u_char *) ngx_strstr(ngx_http_rivet_page, open) + ngx_strlen(open);
    text.len = (u_char *) ngx_strstr(text.data, close) - text.data;

    if (ngx_rivet_digest(digest, &text, 1) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_encode_base64(hash, &(ngx_str_t){ sizeof(digest), digest });

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_api_dashboard(ngx_http_rivet_call_t *call)
{
    static const ngx_str_t page = { sizeof(ngx_http_rivet_page) - 1,
                                    (u_char *) ngx_http_rivet_page };
    static const ngx_str_t same_origin = ngx_string("same-origin");

    u_char    hashes[2][ngx_base64_encoded_length(NGX_RIVET_DIGEST_LEN)];
    ngx_str_t style = { 0, hashes[0] }, script = { 0, hashes[1] }, policy;
    ngx_http_request_t *r = call->request;

    /* the page finds the API by relative URLs */

    if (r->uri.data[r->uri.len - 1] == '/') {
        return ngx_http_rivet_send_error(r, NGX_HTTP_NOT_FOUND,
                                         "api.no_endpoint",
                                         "leave out the final slash");
    }

    if (ngx_http_rivet_dashboard_hash("<style>", "</style>", &style) != NGX_OK
        || ngx_http_rivet_dashboard_hash("<script type=\"module\">",
                                         "</script>", &script)
               != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    policy = ngx_rivet_text_format(
        r->pool,
        "default-src 'none'; style-src 'sha256-%V'; script-src 'sha256-%V'; "
        "connect-src 'self'; img-src data:; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'",
        &style, &script);

    if (policy.data == NULL
        || !ngx_http_rivet_add_header(r, "content-security-policy", &policy)
        || !ngx_http_rivet_add_header(r, "cross-origin-opener-policy",
                                      &same_origin))
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_rivet_send(r, NGX_HTTP_OK, "text/html; charset=utf-8",
                               &page);
}
