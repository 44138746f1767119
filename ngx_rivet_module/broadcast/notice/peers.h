/*
 * A peer is another gateway whose open head has a URL. So gateways find each
 * other by following logs, and one that has gone is swept away with its log.
 */

#ifndef NGX_RIVET_PEERS_H
#define NGX_RIVET_PEERS_H

#include "broadcast/read/poller.h"


ngx_flag_t ngx_rivet_log_is_peer(ngx_rivet_bus_t       *bus,
                                 ngx_rivet_log_state_t *state);

/* Takes what the log's head says. The caller saves the log. */
void ngx_rivet_peers_learn(ngx_rivet_log_t *log, ngx_rivet_contact_t *contact);

/* Puts this gateway's contact into the text of its head, if any need it. */
ngx_int_t ngx_rivet_peers_introduce(ngx_rivet_logs_t *logs, ngx_pool_t *pool,
                                    ngx_str_t *head);

/* Keeps this gateway's URL in an open head, for as long as "pool" lives. */
ngx_int_t ngx_rivet_peers_join(ngx_rivet_logs_t   *logs,
                               ngx_rivet_poller_t *poller, ngx_pool_t *pool);

#endif
