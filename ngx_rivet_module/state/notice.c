#include "state/notice.h"
#include "state/transfer.h"
#include "core/timer.h"


/* Allows for a slow listing, and for clocks that differ. */
#define NGX_RIVET_ALARM_SOON (NGX_RIVET_ALARMS_PERIOD + 10000)


ngx_str_t
ngx_rivet_worker_subject(ngx_pool_t *pool, const ngx_str_t *worker)
{
    size_t    i;
    ngx_str_t subject =
        ngx_rivet_text_format(pool, NGX_RIVET_WORKER_SUBJECT "%V", worker);

    /* the ID has to be one word */

    for (i = sizeof(NGX_RIVET_WORKER_SUBJECT) - 1; i < subject.len; i++) {
        subject.data[i] = subject.data[i] == '.' ? '~' : subject.data[i];
    }

    return subject;
}


static void
ngx_rivet_notice_on_published(ngx_rivet_publication_t *p)
{
    ngx_rivet_transfer_t *t = p->data;

    t->publishing = 0;

    if (t->end.timer_set) {
        ngx_rivet_transfer_end(t);
    }
}


void
ngx_rivet_notice_alarm_set(ngx_rivet_transfer_t *t)
{
    static const ngx_str_t subject = ngx_string(NGX_RIVET_ALARM_SUBJECT);

    ngx_rivet_json_t *data;

    if (t->next.alarm > ngx_rivet_wall_clock() + NGX_RIVET_ALARM_SOON) {
        return;
    }

    data = ngx_rivet_json_new(t->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_uint(data, "alarm", t->next.alarm);

    t->publication.handler = ngx_rivet_notice_on_published;
    t->publication.data = t;
    t->publishing =
        ngx_rivet_bus_publish(t->saved->bus, &subject, data, &t->publication)
        == NGX_OK;
}


void
ngx_rivet_notice_worker(ngx_rivet_transfer_t *t, const ngx_str_t *worker,
                        uint64_t generation, uint64_t alarm)
{
    ngx_str_t         subject = ngx_rivet_worker_subject(t->pool, worker);
    ngx_rivet_bus_t  *bus = t->saved->bus;
    ngx_rivet_json_t *data = ngx_rivet_json_new(t->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(data, "actor", &t->actor);
    ngx_rivet_json_set_uint(data, "generation", generation);

    if (alarm) {
        ngx_rivet_json_set_uint(data, "alarm", alarm);
        ngx_rivet_json_set_string(data, "gateway", ngx_rivet_bus_node(bus));

    } else {
        ngx_rivet_json_set_flag(data, "destroyed", 1);
    }

    if (worker->len && subject.data && data) {
        (void) ngx_rivet_bus_publish(bus, &subject, data, NULL);
    }
}
