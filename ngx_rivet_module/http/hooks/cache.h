/* What rests on the inner order of nginx's response cache. */

#ifndef NGX_HTTP_RIVET_HOOKS_CACHE_H
#define NGX_HTTP_RIVET_HOOKS_CACHE_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#if !(NGX_HTTP_CACHE)
#error ngx_rivet_module needs an nginx that is built with its HTTP cache
#endif

/*
 * 16 bits that nginx writes to a cache file once the header filters have run,
 * reads back, keeps over a revalidation, and otherwise leaves alone.
 *
 * Test: cache/purge, "a new URL whose tag was purged earlier is a hit"
 */
#define ngx_http_rivet_cache_note(r) (r)->cache->valid_msec

/*
 * Once the key is created. The default key has the URI as a second part, and
 * leaves it in u->uri for the error log. This drops both.
 *
 * Test: cache/actors, "with the default key, two ways of addressing share a
 * response"
 * Test: cache/actors, "no token is in a cache file or a log"
 */
#define ngx_http_rivet_drop_uri_from_key(r)                                    \
    ((r)->cache->keys.nelts = 1, (r)->upstream->uri = (ngx_str_t){ 0, NULL })

/*
 * Once the key is created: the cache is neither read nor written.
 *
 * Test: cache/actors, "a WebSocket handshake is not answered from the cache"
 */
ngx_int_t ngx_http_rivet_bypass_cache(ngx_http_request_t *r);

/*
 * Before the upstream starts: "proxy_store" and its like keep no file.
 *
 * Test: cache/purge, "proxy_store keeps no file"
 */
ngx_int_t ngx_http_rivet_forbid_store(ngx_http_request_t *r);

/*
 * Before the request is created, for an expired response: reads its header into
 * u->headers_in, returns what "look" makes of it, and undoes the reading.
 * NGX_DECLINED if there is no such header. The macro then keeps nginx from
 * revalidating the response, or from falling back on it.
 *
 * Test: cache/features, "leaves nothing to revalidate"
 * Test: cache/http2, "an expired response from an HTTP/2 upstream"
 */
ngx_int_t ngx_http_rivet_peek(ngx_http_request_t *r, ngx_http_handler_pt look);
#define ngx_http_rivet_forget_expired(r)                                       \
    (r)->upstream->cache_status = NGX_HTTP_CACHE_MISS

/*
 * Once the header is parsed: is it an error of which nginx will keep only the
 * status, in memory?
 *
 * Test: cache/features, "an error that nginx caches without a file is purged"
 */
ngx_flag_t ngx_http_rivet_caches_status_only(ngx_http_request_t *r);

/*
 * Once the header of a hit is parsed: marks its file as expired, for nginx to
 * find at the next lookup. nginx dates a file after the header filters have
 * run, and again when it is revalidated.
 *
 * Test: cache/soft, "has the response revalidated once"
 * Test: cache/soft, "after thousands of purges"
 */
void ngx_http_rivet_expire(ngx_http_request_t *r);
#define ngx_http_rivet_cache_date(r) (r)->cache->date

/*
 * When the request ends: does nginx now keep an error for it, without a file?
 *
 * Test: cache/soft, "an error that nginx caches without a file"
 */
#define ngx_http_rivet_keeps_error(cache) ((cache)->error != 0)

/*
 * Before the request is created: the proxy passes this header on, as if it were
 * the client's first. The macro takes it away again afterwards.
 *
 * Test: cache/tiers, "does not refill from a shield that lags"
 */
ngx_int_t ngx_http_rivet_lend_header(ngx_http_request_t *r, const char *name,
                                     const ngx_str_t *value);
#define ngx_http_rivet_take_header_back(r)                                     \
    (r)->headers_in.headers.part = *(r)->headers_in.headers.part.next

/*
 * Once the header is parsed, for a cached response that must not be sent. The
 * first header filter then returns the result of one of the next two.
 *
 * Test: cache/purge, "nothing of a purged response shows in the one that
 * replaces it"
 */
void ngx_http_rivet_withhold(ngx_http_request_t *r);

/*
 * If the upstream was not asked: runs the content handler again, later.
 *
 * Test: cache/purge, "a HEAD request and the next on its connection"
 */
ngx_int_t ngx_http_rivet_restart(ngx_http_request_t *r);

/*
 * If it was, and failed: answers with that failure.
 *
 * Test: cache/actors, "a stale copy that is purged while the worker fails"
 */
ngx_int_t ngx_http_rivet_fail_stale(ngx_http_request_t *r);

#endif
