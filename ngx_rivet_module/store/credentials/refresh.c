#include "store/credentials/refresh.h"
#include "core/disk.h"
#include "core/text.h"
#include "store/net/endpoint.h"
#include "store/net/fault.h"


#define NGX_RIVET_REFRESH_TIMEOUT  5000
#define NGX_RIVET_REFRESH_TEXT_MAX (256 * 1024)

#define NGX_RIVET_REFRESH_ROLES "/latest/meta-data/iam/security-credentials/"


static const char ngx_rivet_refresh_no_memory[] = "out of memory";


void
ngx_rivet_refresh_abort(ngx_rivet_refresh_t *refresh)
{
    if (refresh->pool) {
        ngx_rivet_call_abort(&refresh->call);
        ngx_destroy_pool(refresh->pool);
        refresh->pool = NULL;
    }
}


static void
ngx_rivet_refresh_end(ngx_rivet_refresh_t *refresh, const char *error)
{
    refresh->handler(refresh, error);
    ngx_rivet_refresh_abort(refresh);
}


static void
ngx_rivet_refresh_fail(ngx_rivet_refresh_t *refresh, const char *fmt, ...)
{
    u_char  error[NGX_MAX_ERROR_STR];
    va_list args;

    va_start(args, fmt);
    *ngx_vsnprintf(error, sizeof(error) - 1, fmt, args) = '\0';
    va_end(args);

    ngx_rivet_refresh_end(refresh, (char *) error);
}


/* These end the attempt when they return anything but NGX_OK. */

static ngx_int_t
ngx_rivet_refresh_read(ngx_rivet_refresh_t *refresh, ngx_str_t *text)
{
    ngx_err_t             err;
    ngx_str_t            *path = &refresh->source->path;
    ngx_rivet_disk_file_t file;

    err = ngx_rivet_disk_read(refresh->pool, path->data, 0,
                              NGX_RIVET_REFRESH_TEXT_MAX, &file);
    if (err) {
        ngx_rivet_refresh_fail(refresh, "cannot read \"%V\": %s", path,
                               err == EFBIG ? "it is larger than 256 KiB"
                                            : strerror(err));
        return NGX_ERROR;
    }

    *text = file.text;

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_refresh_use_token(ngx_rivet_refresh_t *refresh, ngx_str_t token)
{
    ngx_rivet_text_trim(&token);

    if (token.len == 0 || !ngx_rivet_keys_is_printable(&token)) {
        ngx_rivet_refresh_end(refresh, "the token is not one line of ASCII");
        return NGX_ERROR;
    }

    refresh->token = ngx_rivet_text_copy(refresh->pool, &token);

    if (refresh->token.data == NULL) {
        ngx_rivet_refresh_end(refresh, ngx_rivet_refresh_no_memory);
        return NGX_ERROR;
    }

    return NGX_OK;
}


static void
ngx_rivet_refresh_answered(ngx_rivet_call_t *call)
{
    ngx_rivet_refresh_t *refresh = call->data;
    ngx_rivet_fault_t    fault = { .status = call->status };
    u_char              *secrets[] = { refresh->token.data, NULL };

    if (call->status == 0) {
        ngx_rivet_refresh_fail(refresh, "%s: %s", call->failure, call->detail);

    } else if (call->status == 200 && call->too_large) {
        ngx_rivet_refresh_end(refresh, "the answer is larger than 256 KiB");

    } else if (call->status == 200) {
        refresh->step(refresh, &call->body);

    } else if (ngx_rivet_fault_read(&fault, call->pool, &call->body, secrets)
               != NGX_OK)
    {
        ngx_rivet_refresh_end(refresh, ngx_rivet_refresh_no_memory);

    } else {
        ngx_rivet_refresh_fail(refresh, "the service answered %ui%s%V%s%V",
                               fault.status, fault.code.len ? " " : "",
                               &fault.code, fault.message.len ? ": " : "",
                               &fault.message);
    }
}


/* A GET, unless call.payload is set. A NULL "url" means that memory ran out. */

static void
ngx_rivet_refresh_ask(ngx_rivet_refresh_t *refresh, const char *method,
                      u_char *url, const char *header, ngx_str_t *value)
{
    ngx_rivet_call_t *call = &refresh->call;

    call->pool = refresh->pool;
    call->method = method;
    call->url = url;
    call->headers = NULL;
    call->limit = NGX_RIVET_REFRESH_TEXT_MAX;
    call->timeout = NGX_RIVET_REFRESH_TIMEOUT;
    call->handler = ngx_rivet_refresh_answered;
    call->data = refresh;

    if (url == NULL
        || (value->len && ngx_rivet_call_header(call, header, value) != NGX_OK)
        || ngx_rivet_call_send(refresh->client, call) != NGX_OK)
    {
        ngx_rivet_refresh_end(refresh, ngx_rivet_refresh_no_memory);
    }
}


static void
ngx_rivet_refresh_take_json(ngx_rivet_refresh_t *refresh, ngx_str_t *answer)
{
    ngx_rivet_refresh_end(refresh, ngx_rivet_keys_from_json(
                                       refresh->keys, answer, refresh->pool));
}


static void
ngx_rivet_refresh_take_xml(ngx_rivet_refresh_t *refresh, ngx_str_t *answer)
{
    ngx_rivet_refresh_end(
        refresh, ngx_rivet_keys_from_xml(refresh->keys, answer, refresh->pool));
}


static void
ngx_rivet_refresh_file(ngx_rivet_refresh_t *refresh)
{
    ngx_str_t text;

    if (ngx_rivet_refresh_read(refresh, &text) == NGX_OK) {
        ngx_rivet_refresh_end(
            refresh, ngx_rivet_keys_from_profile(refresh->keys, &text,
                                                 &refresh->source->who));
    }
}


static void
ngx_rivet_refresh_web_identity(ngx_rivet_refresh_t *refresh)
{
    static char action[] =
        "Action=AssumeRoleWithWebIdentity&Version=2011-06-15";
    static ngx_str_t type = ngx_string("application/x-www-form-urlencoded");

    u_char             *p;
    ngx_str_t           token, *form = &refresh->call.payload;
    ngx_rivet_source_t *source = refresh->source;

    if (ngx_rivet_refresh_read(refresh, &token) != NGX_OK
        || ngx_rivet_refresh_use_token(refresh, token) != NGX_OK)
    {
        return;
    }

    p = ngx_pnalloc(
        refresh->pool,
        sizeof(action) + sizeof("&RoleArn=&RoleSessionName=&WebIdentityToken=")
            + 3 * (source->who.len + source->session.len + token.len));
    if (p == NULL) {
        ngx_rivet_refresh_end(refresh, ngx_rivet_refresh_no_memory);
        return;
    }

    form->data = p;

    p = ngx_sprintf(p, "%s&RoleArn=", action);
    p = ngx_rivet_endpoint_escape(p, &source->who);
    p = ngx_sprintf(p, "&RoleSessionName=");
    p = ngx_rivet_endpoint_escape(p, &source->session);
    p = ngx_sprintf(p, "&WebIdentityToken=");
    p = ngx_rivet_endpoint_escape(p, &refresh->token);

    form->len = p - form->data;

    refresh->step = ngx_rivet_refresh_take_xml;
    ngx_rivet_refresh_ask(refresh, "POST", source->url.data, "Content-Type",
                          &type);
}


static void
ngx_rivet_refresh_container(ngx_rivet_refresh_t *refresh)
{
    ngx_rivet_source_t *source = refresh->source;
    ngx_str_t           token = source->token;

    if (source->path.len && ngx_rivet_refresh_read(refresh, &token) != NGX_OK) {
        return;
    }

    if ((source->path.len || token.len)
        && ngx_rivet_refresh_use_token(refresh, token) != NGX_OK)
    {
        return;
    }

    refresh->step = ngx_rivet_refresh_take_json;
    ngx_rivet_refresh_ask(refresh, "GET", source->url.data, "Authorization",
                          &refresh->token);
}


static void
ngx_rivet_refresh_imds_get(ngx_rivet_refresh_t *refresh, ngx_str_t *role)
{
    ngx_str_t url =
        ngx_rivet_text_format(refresh->pool, "%V" NGX_RIVET_REFRESH_ROLES "%V",
                              &refresh->source->url, role);

    ngx_str_null(&refresh->call.payload);

    ngx_rivet_refresh_ask(refresh, "GET", url.data, "X-aws-ec2-metadata-token",
                          &refresh->token);
}


static void
ngx_rivet_refresh_imds_role(ngx_rivet_refresh_t *refresh, ngx_str_t *answer)
{
    ngx_str_t role = *answer;

    ngx_rivet_text_trim(&role);

    if (role.len == 0 || role.len > 64
        || strcspn((char *) role.data, "/?#% \t\r\n") < role.len)
    {
        ngx_rivet_refresh_end(refresh, "the answer is not a role's name");
        return;
    }

    refresh->step = ngx_rivet_refresh_take_json;
    ngx_rivet_refresh_imds_get(refresh, &role);
}


static void
ngx_rivet_refresh_imds_token(ngx_rivet_refresh_t *refresh, ngx_str_t *answer)
{
    static ngx_str_t all = ngx_string("");

    if (ngx_rivet_refresh_use_token(refresh, *answer) == NGX_OK) {
        refresh->step = ngx_rivet_refresh_imds_role;
        ngx_rivet_refresh_imds_get(refresh, &all);
    }
}


static void
ngx_rivet_refresh_imds(ngx_rivet_refresh_t *refresh)
{
    static ngx_str_t seconds = ngx_string("60");

    ngx_str_t url = ngx_rivet_text_format(refresh->pool, "%V/latest/api/token",
                                          &refresh->source->url);

    ngx_str_set(&refresh->call.payload, "");

    refresh->step = ngx_rivet_refresh_imds_token;
    ngx_rivet_refresh_ask(refresh, "PUT", url.data,
                          "X-aws-ec2-metadata-token-ttl-seconds", &seconds);
}


void
ngx_rivet_refresh_begin(ngx_rivet_refresh_t *refresh)
{
    static void (*const ways[])(ngx_rivet_refresh_t * refresh) = {
        [NGX_RIVET_SOURCE_WEB_IDENTITY] = ngx_rivet_refresh_web_identity,
        [NGX_RIVET_SOURCE_FILE] = ngx_rivet_refresh_file,
        [NGX_RIVET_SOURCE_CONTAINER] = ngx_rivet_refresh_container,
        [NGX_RIVET_SOURCE_IMDS] = ngx_rivet_refresh_imds
    };

    ngx_memzero(&refresh->call, sizeof(ngx_rivet_call_t));
    ngx_str_null(&refresh->token);

    refresh->pool = ngx_create_pool(4096, refresh->log);

    if (refresh->pool == NULL) {
        ngx_rivet_refresh_end(refresh, ngx_rivet_refresh_no_memory);
        return;
    }

    ways[refresh->source->kind](refresh);
}
