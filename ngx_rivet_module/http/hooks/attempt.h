/* What rests on how nginx's proxy makes one attempt at a server. */

#ifndef NGX_HTTP_RIVET_HOOKS_ATTEMPT_H
#define NGX_HTTP_RIVET_HOOKS_ATTEMPT_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

/*
 * nginx wants a server in every upstream, and since 1.29.7 puts its own
 * keepalive cache around each. The first is for the directive. The second is
 * for after the configuration: it takes that cache out again, or returns
 * NGX_DECLINED if the upstream has other servers, a zone or another balancer.
 *
 * Test: routing/routing, "a wrong directive fails nginx -t"
 * Test: routing/routing, "each worker has a pool of connections"
 */
ngx_int_t ngx_http_rivet_claim_upstream(ngx_http_upstream_srv_conf_t *uscf);
ngx_int_t ngx_http_rivet_set_balancer(ngx_http_upstream_srv_conf_t  *uscf,
                                      ngx_http_upstream_init_peer_pt init);

/*
 * Before the upstream starts. On a second run nginx would take a body that is
 * still being streamed for complete.
 *
 * Test: routing/healing, "an unbuffered body streams"
 */
#define ngx_http_rivet_keep_streaming_body(r)                                  \
    (r)->request_body_no_buffering |= (r)->reading_body

/*
 * Once the request is created. The proxy has put its whole head, and the body
 * of "proxy_set_body", in one buffer, and has not sent any of it.
 *
 * Test: routing/routing, "requests reach the worker that the record names"
 */
#define ngx_http_rivet_request_head(r) (r)->upstream->request_bufs->buf

/*
 * Once the header is parsed, nginx has yet to choose how to pass the body on.
 *
 * Test: routing/streams, "events are not buffered"
 */
#define ngx_http_rivet_stream_response(u)                                      \
    ((u)->buffering = 0, (u)->cacheable = 0)

/*
 * From peer.free. nginx sends a request again if a reused connection fails,
 * whether it has tries left or not.
 *
 * Test: routing/healing, "a request that a worker read before it closed is
 * delivered once"
 */
void ngx_http_rivet_forbid_retry(ngx_peer_connection_t *pc);

/*
 * From peer.get: errors are left out of the request's log until nginx begins
 * to send, which it does through u->output once the connection and its TLS
 * handshake stand. The second is for peer.free, in case it never does.
 *
 * Test: routing/errors, "logs two errors"
 */
ngx_int_t ngx_http_rivet_connect_quietly(ngx_http_request_t *r);
void      ngx_http_rivet_log_errors(ngx_http_request_t *r);

/*
 * From peer.free after a failed connection, or from a peer.get that returns
 * NGX_BUSY: would nginx go on to answer with a stale response?
 *
 * Test: routing/healing, "with proxy_cache_use_stale"
 * Test: routing/frozen, "with proxy_cache_use_stale"
 */
ngx_flag_t ngx_http_rivet_would_use_stale(ngx_http_request_t *r);

/*
 * Once the header is parsed, or from peer.get or peer.free: ends the attempt
 * without a response. The caller then lets nginx fail it, which has no effect.
 * It holds a reference to the request, as a content handler does, and may run
 * the proxy again from a later event.
 *
 * Test: routing/healing, "heals the route without a broadcast"
 */
void ngx_http_rivet_abandon(ngx_http_request_t *r, ngx_flag_t in_peer_free);

/*
 * Ends an attempt from outside, as a time-out, which every state of an upstream
 * knows how to take. NGX_DECLINED if it is ending already.
 *
 * Test: routing/streams, "sockets and streams of an older generation are
 * closed"
 */
ngx_int_t ngx_http_rivet_time_out(ngx_http_upstream_t *u);

#endif
