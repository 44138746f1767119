#include "store/s3/s3.h"
#include "core/text.h"
#include "store/etag.h"
#include "store/net/endpoint.h"
#include "store/net/fault.h"
#include "store/s3/listing.h"

#include <ngx_md5.h>


#define NGX_RIVET_S3_ATTEMPTS  3
#define NGX_RIVET_S3_PAUSE     20 /* ms, growing with each attempt */
#define NGX_RIVET_S3_PAGE_KEYS 1000
#define NGX_RIVET_S3_PAGE_MAX  ((size_t) 8 * 1024 * 1024)


typedef struct {
    ngx_rivet_job_t       *job;
    ngx_rivet_s3_t        *s3;
    ngx_rivet_job_queue_t *queue;
    ngx_rivet_call_t       call;
    ngx_str_t              key;    /* with the store's prefix */
    ngx_str_t              page;   /* the token of the page to ask for */
    ngx_str_t              token;  /* the session token that was sent */
    ngx_str_t              length; /* of a PUT's body */
    ngx_str_t              md5;    /* of the same, in base64 */
    ngx_uint_t             failures;
} ngx_rivet_s3_request_t;


static void ngx_rivet_s3_attempt(ngx_rivet_job_t *job);


static u_char *
ngx_rivet_s3_query(u_char *p, ngx_rivet_s3_request_t *request)
{
    size_t          wanted;
    ngx_rivet_op_t *op = &request->job->op;

    if (request->page.len) {
        p = ngx_sprintf(p, "continuation-token=");
        p = ngx_rivet_endpoint_escape(p, &request->page);
        *p++ = '&';
    }

    /* unencoded, one key with a control character would break the XML */

    p = ngx_sprintf(p, "encoding-type=url&list-type=2&");

    wanted = op->limit - op->objects.nelts;

    if (wanted < NGX_RIVET_S3_PAGE_KEYS) {
        p = ngx_sprintf(p, "max-keys=%uz&", wanted + 1);
    }

    p = ngx_rivet_endpoint_escape(ngx_sprintf(p, "prefix="), &request->key);

    if (op->after.len && request->page.len == 0) {
        p = ngx_sprintf(p, "&start-after=");
        p = ngx_rivet_endpoint_escape(p, &request->key);
        p = ngx_rivet_endpoint_escape(p, &op->after);
    }

    return p;
}


static ngx_int_t
ngx_rivet_s3_address(ngx_rivet_s3_request_t *request, ngx_rivet_sigv4_t *sigv4)
{
    u_char         *p;
    size_t          escaped;
    ngx_rivet_s3_t *s3 = request->s3;
    ngx_rivet_op_t *op = &request->job->op;

    escaped = 2 * request->key.len + request->page.len + op->after.len;

    p = ngx_pnalloc(op->pool, s3->origin.len + s3->bucket.len + 3 * escaped
                                  + sizeof("/?continuation-token=&encoding-"
                                           "type=url&list-type=2&max-keys="
                                           "1000&prefix=&start-after="));
    if (p == NULL) {
        return NGX_ERROR;
    }

    request->call.url = p;

    sigv4->path.data = ngx_sprintf(p, "%V", &s3->origin);
    p = ngx_sprintf(sigv4->path.data, "%V/", &s3->bucket);

    if (op->method == NGX_RIVET_LIST) {
        p -= s3->bucket.len != 0;
        sigv4->path.len = p - sigv4->path.data;

        *p++ = '?';

        sigv4->query.data = p;
        p = ngx_rivet_s3_query(p, request);
        sigv4->query.len = p - sigv4->query.data;

    } else {
        p = ngx_rivet_sigv4_escape_path(p, &request->key);
        sigv4->path.len = p - sigv4->path.data;
    }

    *p = '\0';

    return NGX_OK;
}


/* A bucket with Object Lock takes no write without a checksum. */

static ngx_int_t
ngx_rivet_s3_describe_body(ngx_rivet_s3_request_t *request)
{
    u_char          digest[16], base64[ngx_base64_encoded_length(16)];
    ngx_md5_t       md5;
    ngx_str_t       text = { 0, base64 };
    ngx_rivet_op_t *op = &request->job->op;

    ngx_md5_init(&md5);
    ngx_md5_update(&md5, op->body.data, op->body.len);
    ngx_md5_final(digest, &md5);

    ngx_encode_base64(&text, &(ngx_str_t){ sizeof(digest), digest });

    request->call.payload = op->body;
    request->md5 = ngx_rivet_text_copy(op->pool, &text);
    request->length = ngx_rivet_text_format(op->pool, "%uz", op->body.len);

    return request->md5.data && request->length.data ? NGX_OK : NGX_ERROR;
}


static ngx_int_t
ngx_rivet_s3_headers(ngx_rivet_s3_request_t *request, ngx_rivet_sigv4_t *sigv4,
                     ngx_rivet_keys_t *keys)
{
    static ngx_str_t none = ngx_string(""), any = ngx_string("*");
    static ngx_str_t type = ngx_string("application/octet-stream");

    ngx_keyval_t     *header;
    ngx_rivet_op_t   *op = &request->job->op;
    ngx_rivet_call_t *call = &request->call;

    ngx_rivet_sigv4_header(sigv4, "content-length", request->length);
    ngx_rivet_sigv4_header(sigv4, "content-md5", request->md5);
    ngx_rivet_sigv4_header(sigv4, "content-type",
                           op->method == NGX_RIVET_PUT ? type : none);
    ngx_rivet_sigv4_header(sigv4, "host", request->s3->host);
    ngx_rivet_sigv4_header(sigv4, "if-match",
                           request->job->bare_etag
                               ? ngx_rivet_etag_bare(op->if_match)
                               : op->if_match);
    ngx_rivet_sigv4_header(sigv4, "if-none-match", op->create ? any : none);

    if (ngx_rivet_sigv4_sign(&request->s3->signer, keys, sigv4, op->pool)
        != NGX_OK) {
        return NGX_ERROR;
    }

    call->headers = NULL;

    for (header = sigv4->headers; header < sigv4->headers + sigv4->nheaders;
         header++)
    {
        if (ngx_rivet_call_header(call, (char *) header->key.data,
                                  &header->value)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    /* then only User-Agent is unsigned, as proxies may change it */

    return ngx_rivet_call_header(call, "accept", &none);
}


static ngx_int_t
ngx_rivet_s3_send(ngx_rivet_s3_request_t *request, ngx_rivet_keys_t *keys)
{
    ngx_str_t         token = { ngx_strlen(keys->token), keys->token };
    ngx_pool_t       *pool = request->call.pool;
    ngx_rivet_s3_t   *s3 = request->s3;
    ngx_rivet_sigv4_t sigv4 = { .method = request->call.method,
                                .payload = request->call.payload,
                                .time = ngx_time() };

    request->token = ngx_rivet_text_copy(pool, &token);

    if (request->token.data == NULL
        || ngx_rivet_s3_address(request, &sigv4) != NGX_OK
        || ngx_rivet_s3_headers(request, &sigv4, keys) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_rivet_call_send(&s3->client, &request->call);
}


static void
ngx_rivet_s3_attempt(ngx_rivet_job_t *job)
{
    ngx_rivet_keys_t       *keys;
    ngx_rivet_s3_request_t *request = job->state;

    ngx_str_null(&job->op.reason);
    ngx_str_null(&job->detail);

    keys = ngx_rivet_credentials_get(request->s3->credentials, job,
                                     ngx_rivet_s3_attempt);
    if (keys == NULL) {
        return;
    }

    if (ngx_rivet_s3_send(request, keys) != NGX_OK) {
        ngx_rivet_job_no_memory(job);
        return;
    }

    job->in_flight = 1;
}


/* Of these, NGX_RIVET_STORE_FAILED covers a lack of memory too. */

static ngx_rivet_store_result_e
ngx_rivet_s3_read_fault(ngx_rivet_s3_request_t *request)
{
    const char              *advice;
    ngx_rivet_store_result_e result;
    ngx_rivet_job_t         *job = request->job;
    ngx_rivet_call_t        *call = &request->call;
    ngx_rivet_fault_t        fault = { .status = call->status,
                                       .region = call->region };

    u_char *secrets[] = { request->token.data,
                          request->s3->signer.secret + sizeof("AWS4") - 1,
                          NULL };

    if (ngx_rivet_fault_read(&fault, call->pool, &call->body, secrets)
        != NGX_OK) {
        return NGX_RIVET_STORE_FAILED;
    }

    if (ngx_rivet_fault_blames_keys(&fault)) {
        ngx_rivet_credentials_rejected(request->s3->credentials);
    }

    if (ngx_rivet_text_equal(&fault.region, &request->s3->signer.region)) {
        fault.region.len = 0;
    }

    advice = ngx_rivet_fault_advice(&fault);

    job->op.reason = ngx_rivet_text_format(
        call->pool, "the store answered %ui%s%V", fault.status,
        fault.code.len ? " " : "", &fault.code);

    job->detail = ngx_rivet_text_format(
        call->pool, "\"%V\"%s%V%s%s", &fault.message,
        fault.region.len ? ", in region " : "", &fault.region,
        advice ? "; " : "", advice ? advice : "");

    result = ngx_rivet_fault_result(&fault, &job->op);

    job->collided = fault.status == 409 || result == NGX_RIVET_STORE_THROTTLED;

    /* where writers are bound to meet, that says nothing against the store */

    return job->collided && job->op.contended ? NGX_RIVET_STORE_CONFLICT
                                              : result;
}


static ngx_rivet_store_result_e
ngx_rivet_s3_read_page(ngx_rivet_s3_request_t *request)
{
    ngx_int_t       rc = NGX_DECLINED;
    ngx_rivet_op_t *op = &request->job->op;

    if (!request->call.too_large) {
        rc = ngx_rivet_listing_read(&request->call.body, &request->key,
                                    &op->objects, &request->page);
    }

    if (rc != NGX_OK) {
        if (rc == NGX_DECLINED) {
            ngx_str_set(&op->reason, "the store's listing is not valid");
        }

        return NGX_RIVET_STORE_FAILED;
    }

    if (op->objects.nelts > op->limit) {
        op->objects.nelts = op->limit;
        return NGX_RIVET_STORE_TOO_LARGE;
    }

    return NGX_RIVET_STORE_OK;
}


static ngx_rivet_store_result_e
ngx_rivet_s3_read_object(ngx_rivet_s3_request_t *request)
{
    ngx_rivet_op_t   *op = &request->job->op;
    ngx_rivet_call_t *call = &request->call;

    if (ngx_rivet_etag_copy(op->pool, &call->etag, &op->etag) != NGX_OK) {
        ngx_str_set(&op->reason, "the store's answer has no usable ETag");
        return NGX_RIVET_STORE_FAILED;
    }

    if (op->method == NGX_RIVET_GET) {
        op->modified = call->modified;

        if (call->too_large) {
            return NGX_RIVET_STORE_TOO_LARGE;
        }

        op->body = call->body;
    }

    return NGX_RIVET_STORE_OK;
}


static ngx_rivet_store_result_e
ngx_rivet_s3_read(ngx_rivet_s3_request_t *request)
{
    ngx_rivet_op_t   *op = &request->job->op;
    ngx_rivet_call_t *call = &request->call;

    if (call->status == 0) {
        op->reason = ngx_rivet_text_format(
            op->pool, "the store is unreachable: %s", call->failure);
        request->job->detail =
            ngx_rivet_text_format(op->pool, "%s", call->detail);

        return NGX_RIVET_STORE_FAILED;
    }

    /* by a later page's date, the earlier pages' objects would seem older */

    if (request->page.len == 0) {
        op->date = call->date;
    }

    if (op->method == NGX_RIVET_DELETE
        && (call->status == 200 || call->status == 204))
    {
        return NGX_RIVET_STORE_OK;
    }

    if (call->status != 200) {
        return ngx_rivet_s3_read_fault(request);
    }

    return op->method == NGX_RIVET_LIST ? ngx_rivet_s3_read_page(request)
                                        : ngx_rivet_s3_read_object(request);
}


static ngx_flag_t
ngx_rivet_s3_may_retry(ngx_rivet_job_t *job, ngx_rivet_store_result_e result)
{
    if (result == NGX_RIVET_STORE_THROTTLED) {
        return !ngx_rivet_job_writes(job);
    }

    /* the probe's writes change nothing that anybody reads */

    return result == NGX_RIVET_STORE_FAILED
           && (job->probe || !ngx_rivet_job_is_conditional(job));
}


static void
ngx_rivet_s3_answered(ngx_rivet_call_t *call)
{
    ngx_msec_t               pause;
    ngx_rivet_s3_request_t  *request = call->data;
    ngx_rivet_job_t         *job = request->job;
    ngx_rivet_store_result_e result = ngx_rivet_s3_read(request);

    ngx_rivet_job_count(job, result);

    if (result < NGX_RIVET_STORE_THROTTLED) {
        request->queue->progress = ngx_current_msec;
    }

    if (result == NGX_RIVET_STORE_OK && request->page.len) {
        request->failures = 0;
        ngx_rivet_s3_attempt(job);
        return;
    }

    if (ngx_rivet_s3_may_retry(job, result)
        && ++request->failures < NGX_RIVET_S3_ATTEMPTS)
    {
        pause = NGX_RIVET_S3_PAUSE * request->failures;
        ngx_rivet_job_later(job, ngx_rivet_s3_attempt,
                            pause + (ngx_msec_t) ngx_random() % pause);
        return;
    }

    ngx_rivet_job_finish(job, result, NULL);
}


static void
ngx_rivet_s3_cleanup(void *data)
{
    ngx_rivet_s3_request_t *request = data;

    ngx_rivet_call_abort(&request->call);

    if (request->queue && request->job->queue_progress == NULL) {
        ngx_rivet_job_queue_leave(&request->s3->queues, request->queue);
    }
}


static void
ngx_rivet_s3_run(ngx_rivet_job_t *job)
{
    static const char *methods[] = { "GET", "PUT", "DELETE", "GET" };

    ngx_rivet_op_t         *op = &job->op;
    ngx_rivet_s3_t         *s3 = op->store->data;
    ngx_pool_cleanup_t     *cleanup;
    ngx_rivet_s3_request_t *request;

    request = ngx_pcalloc(op->pool, sizeof(ngx_rivet_s3_request_t));
    cleanup = ngx_pool_cleanup_add(op->pool, 0);

    if (request) {
        request->key =
            ngx_rivet_text_format(op->pool, "%V%V", &s3->prefix, &op->key);
    }

    if (request == NULL || cleanup == NULL || request->key.data == NULL) {
        ngx_rivet_job_no_memory(job);
        return;
    }

    cleanup->handler = ngx_rivet_s3_cleanup;
    cleanup->data = request;

    job->state = request;

    request->job = job;
    request->s3 = s3;

    request->call.pool = op->pool;
    request->call.method = methods[op->method];
    request->call.progress = &job->progress;
    request->call.handler = ngx_rivet_s3_answered;
    request->call.data = request;
    request->call.limit =
        op->method == NGX_RIVET_GET ? op->limit : NGX_RIVET_S3_PAGE_MAX;

    if (op->method == NGX_RIVET_PUT
        && ngx_rivet_s3_describe_body(request) != NGX_OK)
    {
        ngx_rivet_job_no_memory(job);
        return;
    }

    request->queue = ngx_rivet_job_queue_find(&s3->queues, job);

    ngx_rivet_job_queue_enter(&s3->queues, request->queue, job,
                              ngx_rivet_s3_attempt);
}


static ngx_int_t
ngx_rivet_s3_start(ngx_rivet_store_t *store)
{
    ngx_rivet_s3_t *s3 = store->data;

    s3->client.connect_timeout = store->timeout;

    ngx_rivet_credentials_start(s3->credentials, &s3->client, store->log);

    return ngx_rivet_client_start(&s3->client, store->log);
}


static void
ngx_rivet_s3_stop(ngx_rivet_store_t *store)
{
    ngx_rivet_s3_t *s3 = store->data;

    ngx_rivet_credentials_stop(s3->credentials);
    ngx_rivet_client_stop(&s3->client);
}


const ngx_rivet_backend_t ngx_rivet_s3_backend = { ngx_rivet_s3_start,
                                                   ngx_rivet_s3_stop,
                                                   ngx_rivet_s3_run };
