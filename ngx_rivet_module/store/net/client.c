#include "store/net/client.h"
#include "core/text.h"
#include "core/timer.h"
#include "store/net/address.h"


#define NGX_RIVET_CLIENT_ERROR_MAX (16 * 1024)

/* Seconds. Amazon closes a connection that is idle for about 20. */
#define NGX_RIVET_CLIENT_IDLE 15L

/* Milliseconds between two looks at a name lookup, at most. */
#define NGX_RIVET_CLIENT_LOOK_MAX 50

/* Without this mark, libcurl keeps the addresses that it is given for ever. */
#if LIBCURL_VERSION_NUM >= 0x074b00
#define NGX_RIVET_CLIENT_EXPIRES "+"
#else
#define NGX_RIVET_CLIENT_EXPIRES ""
#endif


static size_t
ngx_rivet_call_read_header(char *text, size_t one, size_t len, void *data)
{
    ngx_str_t         value = { len, (u_char *) text };
    ngx_str_t         name = ngx_rivet_text_cut(&value, ':');
    ngx_rivet_call_t *call = data;

    ngx_rivet_text_trim(&value);

    if (value.len == 0) {
        return len;
    }

    if (ngx_rivet_text_is_nocase(&name, "etag")) {
        call->etag = ngx_rivet_text_copy(call->pool, &value);

    } else if (ngx_rivet_text_is_nocase(&name, "x-amz-bucket-region")) {
        call->region = ngx_rivet_text_copy(call->pool, &value);

    } else if (ngx_rivet_text_is_nocase(&name, "date")) {
        call->date = ngx_parse_http_time(value.data, value.len);

    } else if (ngx_rivet_text_is_nocase(&name, "last-modified")) {
        call->modified = ngx_parse_http_time(value.data, value.len);
    }

    return len;
}


static ngx_int_t
ngx_rivet_call_grow(ngx_rivet_call_t *call, size_t room)
{
    u_char *body = ngx_pnalloc(call->pool, room + 1);

    if (body == NULL) {
        return NGX_ERROR;
    }

    if (call->room) {
        ngx_memcpy(body, call->body.data, call->body.len);
        (void) ngx_pfree(call->pool, call->body.data);
    }

    call->body.data = body;
    call->room = room;

    return NGX_OK;
}


static size_t
ngx_rivet_call_read_body(char *text, size_t one, size_t len, void *data)
{
    long              status = 0;
    size_t            need, limit;
    curl_off_t        announced = -1;
    ngx_rivet_call_t *call = data;

    if (call->progress) {
        *call->progress = ngx_current_msec;
    }

    need = call->body.len + len;

    if (need > call->room) {
        (void) curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
        (void) curl_easy_getinfo(call->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T,
                                 &announced);

        limit = status == 200 ? call->limit : NGX_RIVET_CLIENT_ERROR_MAX;

        if (status == 200 && announced > (curl_off_t) need) {
            need = (size_t) announced;
        }

        if (need > limit) {
            call->too_large = 1;
            return 0;
        }

        need = ngx_max(need, 2 * call->room);

        if (ngx_rivet_call_grow(call, ngx_min(need, limit)) != NGX_OK) {
            return 0;
        }
    }

    if (len) {
        ngx_memcpy(call->body.data + call->body.len, text, len);
        call->body.len += len;
        call->body.data[call->body.len] = '\0';
    }

    return len;
}


static curl_socket_t
ngx_rivet_call_open(void *data, curlsocktype purpose, struct curl_sockaddr *to)
{
    ngx_rivet_call_t *call = data;

    if (!ngx_rivet_address_is_allowed(&to->addr, NULL)) {
        call->forbidden = 1;
        return CURL_SOCKET_BAD;
    }

    return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}


static const char *
ngx_rivet_call_failure(ngx_rivet_call_t *call, CURLcode code)
{
    switch (code) {

    case CURLE_COULDNT_RESOLVE_HOST:
        return "the host name does not resolve";

    case CURLE_COULDNT_CONNECT:
        return call->forbidden
                   ? "its address is link-local, multicast or unspecified"
                   : "cannot connect";

    case CURLE_OPERATION_TIMEDOUT:
        return "timed out";

    case CURLE_PEER_FAILED_VERIFICATION:
        return "the certificate is not trusted";

    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SSL_CACERT_BADFILE:
        return "cannot set up TLS";

    case CURLE_OUT_OF_MEMORY:
    case CURLE_WRITE_ERROR:
        return "out of memory";

    default:
        return "the connection broke";
    }
}


static void
ngx_rivet_call_end(ngx_rivet_call_t *call, CURLcode code)
{
    long status = 0;

    if (code == CURLE_OK || call->too_large) {
        (void) curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    }

    call->status = (ngx_uint_t) status;
    call->failure = ngx_rivet_call_failure(call, code);
    call->date = ngx_max(call->date, 0);
    call->modified = ngx_max(call->modified, 0);

    ngx_rivet_call_abort(call);

    call->handler(call);
}


static void
ngx_rivet_call_done(CURL *easy, CURLcode code)
{
    char *call = NULL;

    (void) curl_easy_getinfo(easy, CURLINFO_PRIVATE, &call);

    ngx_rivet_call_end((ngx_rivet_call_t *) call, code);
}


/*
 * A directory of authorities would be trusted beside "ca", and makes each
 * connection parse the bundle anew. In 8.21 and 8.22, NULL is the system's.
 */

static const char *
ngx_rivet_client_ca_path(ngx_rivet_client_t *client)
{
    unsigned version = curl_version_info(CURLVERSION_NOW)->version_num >> 8;

    return client->ca.len && (version == 0x0815 || version == 0x0816)
               ? "/dev/null"
               : NULL;
}


static CURL *
ngx_rivet_client_handle(ngx_rivet_client_t *client)
{
    CURL *easy;

    if (client->spares) {
        return client->spare[--client->spares];
    }

    easy = curl_easy_init();
    if (easy == NULL) {
        return NULL;
    }

    /* a silent address gets half of CONNECTTIMEOUT, then the next is tried */

    if (curl_easy_setopt(easy, CURLOPT_CAPATH, ngx_rivet_client_ca_path(client))
        || curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS,
                            (long) client->connect_timeout)
        || curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L)
        || curl_easy_setopt(easy, CURLOPT_PROXY, "")
        || curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L)
        || curl_easy_setopt(easy, CURLOPT_HTTP_VERSION,
                            (long) CURL_HTTP_VERSION_1_1)
        || curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, NGX_RIVET_CLIENT_IDLE)
        || curl_easy_setopt(easy, CURLOPT_USERAGENT, "ngx_rivet_module")
        || curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION,
                            ngx_rivet_call_read_header)
        || curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION,
                            ngx_rivet_call_read_body)
        || (client->guarded
            && curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION,
                                ngx_rivet_call_open))
        || (client->ca.len
            && curl_easy_setopt(easy, CURLOPT_CAINFO, client->ca.data)))
    {
        curl_easy_cleanup(easy);
        return NULL;
    }

    return easy;
}


ngx_int_t
ngx_rivet_client_start(ngx_rivet_client_t *client, ngx_log_t *log)
{
    client->spare = ngx_alloc(client->connections * sizeof(CURL *), log);
    if (client->spare == NULL) {
        return NGX_ERROR;
    }

    client->resolver.log = log;
    client->loop.done = ngx_rivet_call_done;

    if (ngx_rivet_loop_start(&client->loop, log) != NGX_OK) {
        return NGX_ERROR;
    }

    /* the default shrinks with the load, closing connections between bursts */

    (void) curl_multi_setopt(client->loop.multi, CURLMOPT_MAXCONNECTS,
                             (long) client->connections);

    return NGX_OK;
}


void
ngx_rivet_client_stop(ngx_rivet_client_t *client)
{
    while (client->spares) {
        curl_easy_cleanup(client->spare[--client->spares]);
    }

    ngx_free(client->spare);
    client->spare = NULL;

    ngx_rivet_loop_stop(&client->loop);
    ngx_rivet_resolver_stop(&client->resolver);
}


ngx_int_t
ngx_rivet_call_header(ngx_rivet_call_t *call, const char *name,
                      const ngx_str_t *value)
{
    struct curl_slist *header;

    header = ngx_palloc(call->pool, sizeof(struct curl_slist) + ngx_strlen(name)
                                        + sizeof(": ") + value->len);
    if (header == NULL) {
        return NGX_ERROR;
    }

    header->data = (char *) &header[1];
    header->next = call->headers;
    call->headers = header;

    (void) ngx_sprintf((u_char *) header->data, "%s: %V%Z", name, value);

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_call_prepare(ngx_rivet_call_t *call, struct curl_slist *addresses)
{
    static ngx_str_t none = ngx_string("");

    CURL *easy = call->easy;
    long  left = ngx_rivet_after(call->sent + call->timeout, ngx_current_msec);

    if (call->payload.data == NULL) {
        (void) curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);

    } else if (ngx_rivet_call_header(call, "Expect", &none) != NGX_OK
               || curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE,
                                   (long) call->payload.len)
               || curl_easy_setopt(easy, CURLOPT_POSTFIELDS,
                                   call->payload.data))
    {
        return NGX_ERROR;
    }

    if (curl_easy_setopt(easy, CURLOPT_URL, call->url)
        || curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method)
        || curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers)
        || curl_easy_setopt(easy, CURLOPT_RESOLVE, addresses)
        || curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                            call->timeout ? ngx_max(left, 1L) : 0L)
        || curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, call->detail)
        || curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, call)
        || curl_easy_setopt(easy, CURLOPT_HEADERDATA, call)
        || curl_easy_setopt(easy, CURLOPT_WRITEDATA, call)
        || curl_easy_setopt(easy, CURLOPT_PRIVATE, call))
    {
        return NGX_ERROR;
    }

    return NGX_OK;
}


/* Returns as ngx_rivet_resolve(). An IP address needs no "addresses". */

static ngx_int_t
ngx_rivet_call_resolve(ngx_rivet_call_t *call, struct curl_slist **addresses)
{
    static ngx_str_t localhost = ngx_string("localhost");

    ngx_int_t rc;
    ngx_str_t name, port, answer = ngx_string(""), *asked = &name;

    port.data = (u_char *) ngx_strstr(call->url, "://") + 3;
    port.len = strcspn((char *) port.data, "/?#");
    name = ngx_rivet_text_cut(&port, ':');

    if (name.data[0] == '['
        || ngx_inet_addr(name.data, name.len) != INADDR_NONE) {
        return NGX_OK;
    }

    if (port.len == 0) {
        port = call->url[4] == ':' ? ngx_rivet_text_of("80")
                                   : ngx_rivet_text_of("443");
    }

    /* RFC 6761, which the system's resolver may not know */

    if (name.len > 10
        && ngx_strncasecmp(name.data + name.len - 10, (u_char *) ".localhost",
                           10)
               == 0)
    {
        asked = &localhost;
    }

    rc = ngx_rivet_resolve(&call->client->resolver, asked, call->sent, &answer);

    if (rc != NGX_OK) {
        *ngx_snprintf((u_char *) call->detail, sizeof(call->detail) - 1,
                      "looking up \"%V\"%s%V", &name, answer.len ? ": " : "",
                      &answer) = '\0';
        return rc;
    }

    *addresses = ngx_pcalloc(call->pool, sizeof(struct curl_slist));
    if (*addresses == NULL) {
        return NGX_ERROR;
    }

    answer = ngx_rivet_text_format(
        call->pool, NGX_RIVET_CLIENT_EXPIRES "%V:%V:%V", &name, &port, &answer);

    (*addresses)->data = (char *) answer.data;

    return answer.data ? NGX_OK : NGX_ERROR;
}


/* Hands the call to libcurl, if the host's addresses are known. */

static ngx_int_t
ngx_rivet_call_begin(ngx_rivet_call_t *call)
{
    struct curl_slist *addresses = NULL;
    ngx_int_t          rc = ngx_rivet_call_resolve(call, &addresses);

    if (rc != NGX_OK) {
        return rc;
    }

    call->detail[0] = '\0';
    call->easy = ngx_rivet_client_handle(call->client);

    if (call->easy == NULL || ngx_rivet_call_prepare(call, addresses) != NGX_OK
        || curl_multi_add_handle(call->client->loop.multi, call->easy)
               != CURLM_OK)
    {
        ngx_rivet_call_abort(call);
        return NGX_ERROR;
    }

    return NGX_OK;
}


static void
ngx_rivet_call_look_again(ngx_event_t *ev)
{
    ngx_rivet_call_t *call = ev->data;
    ngx_int_t         rc = ngx_rivet_call_begin(call);
    ngx_msec_t        waited = ngx_rivet_elapsed(call->sent);

    if (rc == NGX_DECLINED) {
        ngx_rivet_call_end(call, CURLE_COULDNT_RESOLVE_HOST);

    } else if (rc == NGX_ERROR) {
        ngx_rivet_call_end(call, CURLE_OUT_OF_MEMORY);

    } else if (rc == NGX_AGAIN && call->timeout && waited >= call->timeout) {
        ngx_rivet_call_end(call, CURLE_OPERATION_TIMEDOUT);

    } else if (rc == NGX_AGAIN) {
        ngx_add_timer(ev, ngx_min(1 + waited / 2, NGX_RIVET_CLIENT_LOOK_MAX));
    }
}


ngx_int_t
ngx_rivet_call_send(ngx_rivet_client_t *client, ngx_rivet_call_t *call)
{
    ngx_int_t rc;

    if (call->room) {
        (void) ngx_pfree(call->pool, call->body.data);
    }

    ngx_str_set(&call->body, "");
    ngx_str_null(&call->etag);
    ngx_str_null(&call->region);

    call->room = 0;
    call->date = 0;
    call->modified = 0;
    call->too_large = 0;
    call->forbidden = 0;
    call->client = client;
    call->sent = ngx_current_msec;

    rc = ngx_rivet_call_begin(call);

    if (rc == NGX_AGAIN || rc == NGX_DECLINED) {
        ngx_rivet_timer_init(&call->lookup, ngx_rivet_call_look_again, call,
                             client->resolver.log);
        ngx_add_timer(&call->lookup, 1);
        return NGX_OK;
    }

    return rc;
}


void
ngx_rivet_call_abort(ngx_rivet_call_t *call)
{
    ngx_rivet_client_t *client = call->client;

    ngx_rivet_timer_stop(&call->lookup);

    if (call->easy == NULL) {
        return;
    }

    (void) curl_multi_remove_handle(client->loop.multi, call->easy);
    (void) curl_easy_setopt(call->easy, CURLOPT_ERRORBUFFER, NULL);

    if (client->spares < client->connections) {
        client->spare[client->spares++] = call->easy;

    } else {
        curl_easy_cleanup(call->easy);
    }

    call->easy = NULL;
}
