#include "store/net/endpoint.h"
#include "core/text.h"

#include <curl/curl.h>


/* Empty if there is no such part; NULL data if memory ran out. */

static ngx_str_t
ngx_rivet_endpoint_part(CURLU *url, CURLUPart which, ngx_pool_t *pool)
{
    char     *text = NULL;
    ngx_str_t part = ngx_null_string;

    if (curl_url_get(url, which, &text, CURLU_NO_DEFAULT_PORT)
        != CURLUE_OUT_OF_MEMORY)
    {
        part.data = (u_char *) text;
        part.len = text ? ngx_strlen(text) : 0;
        part = ngx_rivet_text_copy(pool, &part);
    }

    curl_free(text);

    return part;
}


static ngx_int_t
ngx_rivet_endpoint_split(ngx_rivet_endpoint_t *endpoint, CURLU *url,
                         ngx_pool_t *pool)
{
    ngx_str_t port, *path = &endpoint->path;

    endpoint->scheme = ngx_rivet_endpoint_part(url, CURLUPART_SCHEME, pool);
    endpoint->name = ngx_rivet_endpoint_part(url, CURLUPART_HOST, pool);
    endpoint->query = ngx_rivet_endpoint_part(url, CURLUPART_QUERY, pool);
    *path = ngx_rivet_endpoint_part(url, CURLUPART_PATH, pool);
    port = ngx_rivet_endpoint_part(url, CURLUPART_PORT, pool);

    if (!endpoint->scheme.data || !endpoint->name.data || !endpoint->query.data
        || !path->data || !port.data)
    {
        return NGX_ERROR;
    }

    if ((!ngx_rivet_text_is(&endpoint->scheme, "http")
         && !ngx_rivet_text_is(&endpoint->scheme, "https"))
        || endpoint->name.len == 0 || endpoint->name.len > 255)
    {
        return NGX_DECLINED;
    }

    ngx_strlow(endpoint->name.data, endpoint->name.data, endpoint->name.len);

    while (path->len && path->data[path->len - 1] == '/') {
        path->data[--path->len] = '\0';
    }

    endpoint->host = ngx_rivet_text_format(pool, "%V%s%V", &endpoint->name,
                                           port.len ? ":" : "", &port);

    return endpoint->host.data ? NGX_OK : NGX_ERROR;
}


ngx_int_t
ngx_rivet_endpoint_parse(ngx_rivet_endpoint_t *endpoint, const ngx_str_t *url,
                         ngx_pool_t *pool)
{
    CURLU    *parsed;
    ngx_int_t rc = NGX_DECLINED;

    parsed = curl_url();
    if (parsed == NULL) {
        return NGX_ERROR;
    }

    if (url->len <= 1024
        && curl_url_set(parsed, CURLUPART_URL, (char *) url->data,
                        CURLU_DISALLOW_USER)
               == CURLUE_OK)
    {
        rc = ngx_rivet_endpoint_split(endpoint, parsed, pool);
    }

    curl_url_cleanup(parsed);

    return rc;
}


ngx_flag_t
ngx_rivet_endpoint_may_give_keys(ngx_rivet_endpoint_t *endpoint)
{
    static const char *local[] = { "localhost",      "[::1]",
                                   "169.254.170.2",  "169.254.170.23",
                                   "[fd00:ec2::23]", NULL };

    in_addr_t  address;
    ngx_uint_t i;

    for (i = 0; local[i]; i++) {
        if (ngx_rivet_text_is(&endpoint->name, local[i])) {
            return 1;
        }
    }

    address = ngx_inet_addr(endpoint->name.data, endpoint->name.len);

    return ntohl(address) >> 24 == 127
           || ngx_rivet_text_is(&endpoint->scheme, "https");
}
