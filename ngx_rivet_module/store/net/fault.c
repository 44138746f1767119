#include "store/net/fault.h"
#include "core/text.h"
#include "store/net/xml.h"


#define NGX_RIVET_FAULT_TEXT_MAX 400

/* So many bytes in a row, of a secret, are not there by chance. */
#define NGX_RIVET_FAULT_ECHO 8


static const char ngx_rivet_fault_keys[] = "check the credentials";
static const char ngx_rivet_fault_region[] = "check \"region=\"";

static const struct {
    const char *code;
    const char *advice;
} ngx_rivet_fault_advices[] = {
    { "InvalidAccessKeyId", ngx_rivet_fault_keys },
    { "SignatureDoesNotMatch", ngx_rivet_fault_keys },
    { "ExpiredToken", ngx_rivet_fault_keys },
    { "InvalidToken", ngx_rivet_fault_keys },
    { "InvalidTokenId", ngx_rivet_fault_keys },
    { "TokenRefreshRequired", ngx_rivet_fault_keys },
    { "AuthorizationHeaderMalformed", ngx_rivet_fault_region },
    { "PermanentRedirect", ngx_rivet_fault_region },
    { "IllegalLocationConstraintException", ngx_rivet_fault_region },
    { "NoSuchBucket", "check the bucket's name" },
    { "RequestTimeTooSkewed", "set this machine's clock" },
    { "AccessDenied", "check the policy, which must allow s3:ListBucket too" },
    { "NotImplemented", "writing needs a store with conditional writes" },
    { NULL, NULL }
};


static ngx_flag_t
ngx_rivet_fault_echoes(const ngx_str_t *text, u_char *secret)
{
    size_t i, len = ngx_strlen(secret);

    for (i = 0; i + NGX_RIVET_FAULT_ECHO <= text->len; i++) {
        if (memmem(secret, len, text->data + i, NGX_RIVET_FAULT_ECHO)) {
            return 1;
        }
    }

    return 0;
}


static void
ngx_rivet_fault_clean(ngx_str_t *text, u_char **secrets)
{
    size_t i;

    ngx_rivet_text_trim(text);
    text->len = ngx_min(text->len, NGX_RIVET_FAULT_TEXT_MAX);

    for (/* void */; *secrets; secrets++) {
        if (ngx_rivet_fault_echoes(text, *secrets)) {
            text->len = 0;
        }
    }

    for (i = 0; i < text->len; i++) {
        if (text->data[i] < ' ' || text->data[i] > '~') {
            text->data[i] = '?';
        }
    }
}


ngx_int_t
ngx_rivet_fault_read(ngx_rivet_fault_t *fault, ngx_pool_t *pool,
                     const ngx_str_t *body, u_char **secrets)
{
    static const char *names[] = { "Code", "Message", "Region", NULL };

    ngx_str_t values[] = { ngx_string(""), ngx_string(""), ngx_string("") };

    if (ngx_rivet_xml_pick(pool, body, names, values) == NGX_ERROR) {
        return NGX_ERROR;
    }

    fault->code = values[0];
    fault->message = values[1];

    if (fault->region.len == 0) {
        fault->region = values[2];
    }

    ngx_rivet_fault_clean(&fault->code, secrets);
    ngx_rivet_fault_clean(&fault->message, secrets);
    ngx_rivet_fault_clean(&fault->region, secrets);

    return NGX_OK;
}


/* Any server can say 404; only S3's own word shows that a key is missing. */

static ngx_rivet_store_result_e
ngx_rivet_fault_not_found(const ngx_rivet_fault_t *fault,
                          const ngx_rivet_op_t    *op)
{
    if (ngx_rivet_text_is(&fault->code, "NoSuchKey")) {
        if (op->method == NGX_RIVET_GET) {
            return NGX_RIVET_STORE_MISSING;
        }

        if (op->method == NGX_RIVET_DELETE) {
            return NGX_RIVET_STORE_OK;
        }

        if (op->if_match.len) {
            return NGX_RIVET_STORE_CONFLICT;
        }
    }

    return NGX_RIVET_STORE_DENIED;
}


ngx_rivet_store_result_e
ngx_rivet_fault_result(const ngx_rivet_fault_t *fault, const ngx_rivet_op_t *op)
{
    ngx_str_t  rest;
    ngx_uint_t status = fault->status;

    if (status == 404) {
        return ngx_rivet_fault_not_found(fault, op);
    }

    if (status == 409 || status == 412) {
        return op->create || op->if_match.len ? NGX_RIVET_STORE_CONFLICT
                                              : NGX_RIVET_STORE_FAILED;
    }

    if (status == 429 || ngx_rivet_text_after(&fault->code, "SlowDown", &rest))
    {
        return NGX_RIVET_STORE_THROTTLED;
    }

    if (status == 408 || ngx_rivet_text_is(&fault->code, "RequestTimeout")
        || ngx_rivet_text_is(&fault->code, "IncompleteBody"))
    {
        return NGX_RIVET_STORE_FAILED;
    }

    return (status >= 300 && status < 500) || status == 501
               ? NGX_RIVET_STORE_DENIED
               : NGX_RIVET_STORE_FAILED;
}


const char *
ngx_rivet_fault_advice(const ngx_rivet_fault_t *fault)
{
    ngx_uint_t i;

    for (i = 0; ngx_rivet_fault_advices[i].code; i++) {
        if (ngx_rivet_text_is(&fault->code, ngx_rivet_fault_advices[i].code)) {
            return ngx_rivet_fault_advices[i].advice;
        }
    }

    return fault->code.len == 0 && fault->status < 500
               ? "check that \"endpoint=\" is an S3 server"
               : NULL;
}


ngx_flag_t
ngx_rivet_fault_blames_keys(const ngx_rivet_fault_t *fault)
{
    return ngx_rivet_fault_advice(fault) == ngx_rivet_fault_keys;
}
