/* Reads the heads that are wanted and their batches, taking the logs in turn.
 */

#ifndef NGX_RIVET_READER_H
#define NGX_RIVET_READER_H

#include "broadcast/read/logs.h"


/* Sends requests for the logs that wait, as far as the limits allow. */
void ngx_rivet_reader_send(ngx_rivet_logs_t *logs);

/* Cancels them all, and frees the batches. */
void ngx_rivet_reader_stop(ngx_rivet_logs_t *logs);

/* Has its head vanished so lately that its writer may yet bring it back? */
ngx_flag_t ngx_rivet_reader_awaits(ngx_rivet_log_t *log);

/* Takes a head and a batch as they are stored. Fails if the lead is lost. */
ngx_int_t ngx_rivet_reader_offer(ngx_rivet_log_t    *log,
                                 ngx_rivet_notice_t *notice);

#endif
