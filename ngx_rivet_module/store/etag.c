#include "store/etag.h"
#include "core/text.h"


ngx_flag_t
ngx_rivet_etag_is_valid(const ngx_str_t *etag)
{
    size_t i;

    for (i = 0; i < etag->len; i++) {
        if (etag->data[i] <= ' ' || etag->data[i] > '~') {
            return 0;
        }
    }

    return etag->len > 0 && etag->len <= NGX_RIVET_ETAG_MAX;
}


ngx_int_t
ngx_rivet_etag_copy(ngx_pool_t *pool, const ngx_str_t *text, ngx_str_t *etag)
{
    if (!ngx_rivet_etag_is_valid(text)) {
        return NGX_DECLINED;
    }

    *etag = ngx_rivet_text_format(
        pool, text->data[text->len - 1] == '"' ? "%V" : "\"%V\"", text);

    if (etag->data == NULL) {
        return NGX_ERROR;
    }

    return etag->len > NGX_RIVET_ETAG_MAX ? NGX_DECLINED : NGX_OK;
}


ngx_str_t
ngx_rivet_etag_bare(ngx_str_t etag)
{
    if (etag.len > 2 && etag.data[0] == '"' && etag.data[1] != '*'
        && etag.data[etag.len - 1] == '"')
    {
        etag.data++;
        etag.len -= 2;
    }

    return etag;
}
