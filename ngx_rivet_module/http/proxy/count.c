/* What an attempt adds to its worker's load, metrics and health. */

#include "core/timer.h"
#include "http/proxy/attempt.h"


/* A client that leaves unanswered after so long has met a worker that hangs. */
#define NGX_HTTP_RIVET_PATIENCE 10000

/* A worker that has answered nothing for so long may be frozen. */
#define NGX_HTTP_RIVET_SILENCE 100

#define ngx_http_rivet_count_actor(attempt)                                    \
    (&(attempt)->proxy->finder.lookup.fingerprint)


/* In this process, at all workers. */
static ngx_uint_t ngx_http_rivet_unanswered;


void
ngx_http_rivet_count_begin(ngx_http_rivet_attempt_t *attempt)
{
    attempt->began = ngx_current_msec;
    attempt->unanswered = 1;

    ngx_http_rivet_unanswered++;

    if (attempt->peer->unanswered++ == 0) {
        attempt->peer->silent_since = ngx_current_msec;
    }
}


static void
ngx_http_rivet_count_settle(ngx_http_rivet_attempt_t *attempt)
{
    if (attempt->unanswered) {
        attempt->unanswered = 0;
        attempt->peer->unanswered--;
        ngx_http_rivet_unanswered--;
    }
}


/*
 * An attempt holds two connections. So the first condition is met when the
 * unanswered ones hold four fifths of those that nothing else needs. The second
 * spares a worker that merely has a few slow requests. One that holds long
 * polls is as silent as a frozen one, so it gets a few more requests to show
 * which.
 */

ngx_flag_t
ngx_http_rivet_count_is_stalled(ngx_http_rivet_peer_t *peer)
{
    ngx_uint_t spare = ngx_http_rivet_spare_connections();

    if (ngx_http_rivet_unanswered <= 2 * spare || peer->unanswered <= spare / 16
        || ngx_rivet_since(peer->silent_since) < NGX_HTTP_RIVET_SILENCE)
    {
        return 0;
    }

    if (peer->trials_since != peer->silent_since) {
        peer->trials_since = peer->silent_since;
        peer->trials = 0;
    }

    if (peer->trials >= spare / 16) {
        return 1;
    }

    peer->trials++;

    return 0;
}


/* An attempt counts once, and not if its peer now stands for another worker. */

static ngx_flag_t
ngx_http_rivet_count_once(ngx_http_rivet_attempt_t *attempt)
{
    ngx_flag_t first = !attempt->counted;

    attempt->counted = 1;

    return first && attempt->peer->tally.ref == attempt->proxy->route.worker;
}


void
ngx_http_rivet_count_answer(ngx_http_rivet_attempt_t *attempt)
{
    ngx_http_upstream_t *u = attempt->upstream;

    ngx_http_rivet_count_settle(attempt);

    if (!ngx_http_rivet_count_once(attempt)) {
        return;
    }

    ngx_rivet_tally_answer(
        &attempt->peer->tally, ngx_http_rivet_count_actor(attempt),
        u->headers_in.status_n < NGX_HTTP_INTERNAL_SERVER_ERROR,
        ngx_current_msec - attempt->began);

    if (u->upgrade) {
        attempt->socket = 1;
        ngx_rivet_tally_sockets(&attempt->peer->tally, 1);
    }
}


void
ngx_http_rivet_count_no_answer(ngx_http_rivet_attempt_t *attempt)
{
    if (ngx_http_rivet_count_once(attempt)) {
        ngx_rivet_tally_no_answer(&attempt->peer->tally,
                                  ngx_http_rivet_count_actor(attempt));
    }
}


/* The worker is not at fault if the actor moved, or the body is unfinished. */

void
ngx_http_rivet_count_end(ngx_http_rivet_attempt_t *attempt, ngx_flag_t failed)
{
    ngx_http_upstream_t *u = attempt->upstream;

    ngx_http_rivet_count_settle(attempt);

    if (attempt->socket) {
        attempt->socket = 0;
        ngx_rivet_tally_sockets(&attempt->peer->tally, -1);
    }

    if (attempt->counted || !u->request_sent || attempt->refused
        || attempt->must_close)
    {
        return;
    }

    if (failed
        || (u->request_body_sent
            && ngx_rivet_since(attempt->began) >= NGX_HTTP_RIVET_PATIENCE))
    {
        ngx_http_rivet_count_no_answer(attempt);
    }
}


void
ngx_http_rivet_count_unreachable(ngx_http_rivet_attempt_t *attempt)
{
    if (ngx_http_rivet_count_once(attempt)) {
        ngx_rivet_tally_no_connection(&attempt->peer->tally);
    }
}
