#include "broadcast/notice/sender.h"
#include "broadcast/notice/peers.h"
#include "store/net/client.h"


#define NGX_RIVET_SENDER_KEPT   256 /* idle connections */
#define NGX_RIVET_SENDER_ANSWER 1024


struct ngx_rivet_sender_s {
    ngx_rivet_task_t   task;
    ngx_rivet_logs_t  *logs;
    ngx_rivet_client_t client;
    ngx_queue_t        sendings;
    unsigned           started : 1;
};

/* One notice on its way to one peer. The call's pool holds it. */
typedef struct ngx_rivet_sending_s {
    ngx_rivet_call_t    call;
    ngx_rivet_sender_t *sender;
    ngx_queue_t         queue;
    ngx_rivet_name_t    peer; /* its log, which may be removed meanwhile */
    ngx_rivet_hint_t    batch;
} ngx_rivet_sending_t;


static void
ngx_rivet_sending_free(ngx_rivet_sending_t *sending)
{
    ngx_queue_remove(&sending->queue);
    ngx_rivet_call_abort(&sending->call);
    ngx_destroy_pool(sending->call.pool);
}


/* The answer must name the batch: a wrong URL may say 200 to anything. */

static ngx_flag_t
ngx_rivet_sending_is_confirmed(ngx_rivet_sending_t *sending)
{
    ngx_str_t         log = ngx_rivet_name_text(&sending->batch.log);
    ngx_rivet_hint_t  answer;
    ngx_rivet_call_t *call = &sending->call;

    return call->status == 200
           && ngx_rivet_hint_parse(call->pool, &call->body, &answer) == NGX_OK
           && answer.batch == sending->batch.batch
           && ngx_rivet_name_is(&answer.log, &log);
}


static void
ngx_rivet_sending_log(ngx_rivet_sending_t *sending, ngx_rivet_log_t *log)
{
    u_char            why[NGX_RIVET_REASON_MAX], *end;
    ngx_log_t        *error_log = log->logs->task.bus->log;
    ngx_rivet_call_t *call = &sending->call;

    if (!log->state.peer.failing) {
        ngx_log_error(NGX_LOG_NOTICE, error_log, 0,
                      "the gateway at \"%s\" confirms notices again",
                      call->url);
        return;
    }

    end = call->status
              ? ngx_snprintf(why, sizeof(why), "it answered %ui", call->status)
              : ngx_snprintf(why, sizeof(why), "%s", call->failure);

    ngx_log_error(NGX_LOG_WARN, error_log, 0,
                  "the gateway at \"%s\" did not confirm a notice: %*s; "
                  "if it runs, it finds events by polling",
                  call->url, (size_t) (end - why), why);
}


static void
ngx_rivet_sending_note(ngx_rivet_sending_t *sending, ngx_rivet_log_t *log)
{
    uint64_t          batch = sending->batch.batch;
    ngx_str_t         own = ngx_rivet_name_text(&sending->batch.log);
    ngx_uint_t        i;
    ngx_rivet_peer_t *peer = &log->state.peer;
    ngx_flag_t        failed = !ngx_rivet_sending_is_confirmed(sending);

    for (i = 0; i < NGX_RIVET_SENDINGS; i++) {
        if (log->sendings[i] == sending) {
            log->sendings[i] = NULL;
        }
    }

    (void) ngx_atomic_fetch_add(
        &ngx_rivet_shared(log->logs->task.bus)->stats.notices_failed, failed);

    if (!ngx_rivet_name_is(&peer->log, &own)) {
        return;
    }

    if (!failed && batch > peer->confirmed) {
        peer->confirmed = batch;
    }

    if (batch > peer->ended) {
        peer->ended = batch;
        peer->silent = sending->call.status == 0;

        if (peer->failing != failed) {
            peer->failing = failed;
            ngx_rivet_sending_log(sending, log);
        }
    }

    (void) ngx_rivet_log_save(log, 0);

    ngx_rivet_wakeup_all();
}


static void
ngx_rivet_sending_done(ngx_rivet_call_t *call)
{
    ngx_rivet_sending_t *sending = call->data;
    ngx_str_t            name = ngx_rivet_name_text(&sending->peer);
    ngx_rivet_log_t *log = ngx_rivet_logs_find(sending->sender->logs, &name);

    if (log && log->slot != NGX_RIVET_NO_SLOT) {
        ngx_rivet_sending_note(sending, log);
    }

    ngx_rivet_sending_free(sending);
}


static ngx_int_t
ngx_rivet_sending_start(ngx_rivet_sending_t *sending,
                        ngx_rivet_contact_t *contact, const ngx_str_t *text)
{
    static const ngx_str_t type = ngx_string("text/plain");

    u_char            bearer[sizeof("Bearer ") - 1 + NGX_RIVET_PASS_LEN];
    ngx_str_t         pass = { sizeof(bearer), bearer };
    ngx_str_t         url = ngx_rivet_name_text(&contact->url);
    ngx_rivet_call_t *call = &sending->call;

    call->method = "POST";
    call->url = ngx_rivet_text_format(call->pool, "%V/notice", &url).data;
    call->payload = ngx_rivet_text_copy(call->pool, text);
    call->limit = NGX_RIVET_SENDER_ANSWER;
    call->timeout = NGX_RIVET_NOTICE_WAIT;
    call->handler = ngx_rivet_sending_done;
    call->data = sending;

    if (call->url == NULL || call->payload.data == NULL
        || ngx_rivet_pass_make(contact->key, text,
                               ngx_sprintf(bearer, "Bearer "))
               != NGX_OK
        || ngx_rivet_call_header(call, "Authorization", &pass) != NGX_OK
        || ngx_rivet_call_header(call, "Content-Type", &type) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_rivet_call_send(&sending->sender->client, call);
}


/*
 * A peer that did not answer last time gets one notice at a time. For any other
 * that is behind, the new notice takes the place of the last, whose batch it
 * covers; the earlier ones go on, and tell whether the peer answers at all.
 */

static ngx_rivet_sending_t **
ngx_rivet_sender_place(ngx_rivet_log_t *log)
{
    ngx_uint_t i;

    if (log->state.peer.silent) {
        return log->sendings[0] ? NULL : &log->sendings[0];
    }

    for (i = 0; i < NGX_RIVET_SENDINGS - 1 && log->sendings[i]; i++) {
        /* void */
    }

    if (log->sendings[i]) {
        ngx_rivet_sending_free(log->sendings[i]);
        log->sendings[i] = NULL;
    }

    return &log->sendings[i];
}


static void
ngx_rivet_sender_send(ngx_rivet_sender_t *sender, ngx_rivet_log_t *log,
                      ngx_rivet_notice_t *notice, const ngx_str_t *text)
{
    ngx_str_t            own = ngx_rivet_name_text(&notice->log);
    ngx_rivet_peer_t    *peer = &log->state.peer;
    ngx_pool_t          *pool;
    ngx_rivet_sending_t *sending, **place = ngx_rivet_sender_place(log);

    pool = place ? ngx_create_pool(ngx_pagesize, sender->task.bus->log) : NULL;
    if (pool == NULL) {
        return;
    }

    sending = ngx_pcalloc(pool, sizeof(ngx_rivet_sending_t));
    if (sending == NULL) {
        ngx_destroy_pool(pool);
        return;
    }

    sending->sender = sender;
    sending->batch = (ngx_rivet_hint_t){ notice->log, notice->batch };
    sending->call.pool = pool;
    sending->peer = log->state.name;

    ngx_queue_insert_tail(&sender->sendings, &sending->queue);

    if (ngx_rivet_sending_start(sending, &log->state.contact, text) != NGX_OK) {
        ngx_rivet_sending_free(sending);
        return;
    }

    *place = sending;

    if (!ngx_rivet_name_is(&peer->log, &own)) {
        peer->log = notice->log;
        peer->ended = 0;
        peer->confirmed = 0;
    }

    peer->sent = notice->batch;

    (void) ngx_rivet_log_save(log, 0);
    (void) ngx_atomic_fetch_add(
        &ngx_rivet_shared(sender->task.bus)->stats.notices_sent, 1);
}


static ngx_rivet_log_t *
ngx_rivet_sender_next(ngx_rivet_sender_t *sender, ngx_rivet_log_t *log)
{
    do {
        log = ngx_rivet_logs_next(sender->logs, log);
    } while (log && !ngx_rivet_log_is_peer(sender->task.bus, &log->state));

    return log;
}


void
ngx_rivet_sender_tell(ngx_rivet_sender_t *sender, ngx_rivet_notice_t *notice)
{
    ngx_str_t        text;
    ngx_pool_t      *pool;
    ngx_rivet_bus_t *bus = sender->task.bus;
    ngx_rivet_log_t *log = ngx_rivet_sender_next(sender, NULL);

    if (log == NULL || notice->head.kind != NGX_RIVET_HEAD_OPEN
        || !notice->contact.has_key)
    {
        return;
    }

    if (!sender->started
        && ngx_rivet_client_start(&sender->client, bus->log) != NGX_OK)
    {
        ngx_rivet_client_stop(&sender->client);
        return;
    }

    sender->started = 1;

    pool = ngx_create_pool(ngx_pagesize, bus->log);
    if (pool == NULL) {
        return;
    }

    notice->date = ngx_rivet_shared(bus)->date;

    if (ngx_rivet_notice_print(pool, notice, ngx_rivet_shared(bus)->secret,
                               &text)
        == NGX_OK)
    {
        for (/* void */; log; log = ngx_rivet_sender_next(sender, log)) {
            ngx_rivet_sender_send(sender, log, notice, &text);
        }
    }

    ngx_destroy_pool(pool);
}


static void
ngx_rivet_sender_cleanup(void *data)
{
    ngx_queue_t        *q, *next;
    ngx_rivet_sender_t *sender = data;

    for (q = ngx_queue_head(&sender->sendings); q != &sender->sendings;
         q = next) {
        next = ngx_queue_next(q);
        ngx_rivet_sending_free(ngx_queue_data(q, ngx_rivet_sending_t, queue));
    }

    ngx_rivet_client_stop(&sender->client);
}


ngx_rivet_sender_t *
ngx_rivet_sender_create(ngx_rivet_logs_t *logs, ngx_pool_t *pool)
{
    ngx_rivet_sender_t *sender;

    sender = ngx_rivet_task_create(logs->task.bus, pool, sizeof(*sender), NULL,
                                   ngx_rivet_sender_cleanup);
    if (sender) {
        sender->logs = logs;
        sender->client.connections = NGX_RIVET_SENDER_KEPT;
        sender->client.connect_timeout = NGX_RIVET_NOTICE_WAIT;
        sender->client.guarded = 1;

        ngx_queue_init(&sender->sendings);
    }

    return sender;
}
