/*
 * What is broadcast about alarms and destruction. A failure is not reported:
 * the entries under "alarms/" make up for a loss.
 */

#ifndef NGX_RIVET_STATE_NOTICE_H
#define NGX_RIVET_STATE_NOTICE_H

#include "state/state.h"


#define NGX_RIVET_ALARM_SUBJECT  "alarm.set"
#define NGX_RIVET_WORKER_SUBJECT "worker."

/* How often the entries are listed when nothing is due. */
#define NGX_RIVET_ALARMS_PERIOD 30000


/*
 * To the gateways, unless their next listing will find the alarm in time. The
 * transfer's end waits for it, as this gateway may die once it has answered.
 */
void ngx_rivet_notice_alarm_set(ngx_rivet_transfer_t *t);

/* To a worker: that an alarm is due, or with 0 that the actor is destroyed. */
void ngx_rivet_notice_worker(ngx_rivet_transfer_t *t, const ngx_str_t *worker,
                             uint64_t generation, uint64_t alarm);

#endif
