/*
 * Keys are refreshed when a request finds them due, and that request goes on
 * with the old ones. The newest keys are kept in shared memory too, so other
 * processes need not fetch them and a reload does not lose them.
 */

#include "store/credentials/credentials.h"
#include "core/timer.h"
#include "core/text.h"
#include "store/credentials/refresh.h"


/* Seconds. */
#define NGX_RIVET_CREDENTIALS_AHEAD     900
#define NGX_RIVET_CREDENTIALS_RECHECK   3
#define NGX_RIVET_CREDENTIALS_PAUSE_MAX 30


typedef struct {
    ngx_rivet_keys_t keys;
    ngx_msec_t       obtained;
    ngx_msec_t       due;
} ngx_rivet_held_keys_t;

typedef struct {
    ngx_rivet_lock_t      lock;
    ngx_rivet_held_keys_t held;
} ngx_rivet_shared_keys_t;

struct ngx_rivet_credentials_s {
    ngx_rivet_refresh_t   refresh; /* must come first */
    ngx_rivet_source_t    source;
    ngx_rivet_held_keys_t held;
    ngx_rivet_zone_t      zone;
    ngx_queue_t           waiting;
    ngx_uint_t            failures;
    u_char                error[640];
    unsigned              refreshable : 1;
};


static void
ngx_rivet_credentials_exchange(ngx_rivet_credentials_t *credentials)
{
    ngx_rivet_shared_keys_t *shared = credentials->zone.block;
    ngx_rivet_held_keys_t   *ours = &credentials->held, *theirs = &shared->held;

    if (ngx_rivet_lock(&shared->lock) == NGX_ABORT) {
        ngx_memzero(theirs, sizeof(ngx_rivet_held_keys_t));
    }

    if (theirs->keys.id[0]
        && (!ours->keys.id[0]
            || ngx_rivet_after(theirs->obtained, ours->obtained) > 0))
    {
        *ours = *theirs;

    } else {
        *theirs = *ours;
    }

    ngx_rivet_unlock(&shared->lock);
}


/* Seconds until the next refresh. */

static time_t
ngx_rivet_credentials_pause(ngx_rivet_credentials_t *credentials)
{
    time_t expires = credentials->held.keys.expires, left;

    if (credentials->source.kind == NGX_RIVET_SOURCE_FILE) {
        return 1;
    }

    if (credentials->failures) {
        return ngx_min(credentials->failures, NGX_RIVET_CREDENTIALS_PAUSE_MAX);
    }

    if (expires == 0) {
        return NGX_RIVET_CREDENTIALS_AHEAD;
    }

    left = ngx_min(expires - ngx_time(), 24 * 3600);

    if (left <= 0) {
        return NGX_RIVET_CREDENTIALS_PAUSE_MAX;
    }

    return ngx_max(left - NGX_RIVET_CREDENTIALS_AHEAD, (left + 1) / 2);
}


static void
ngx_rivet_credentials_report(ngx_rivet_credentials_t *credentials,
                             const char              *error)
{
    ngx_log_t *log = credentials->refresh.log;

    /* a file's keys do not expire, and it may be for the master alone */

    ngx_uint_t level = credentials->source.kind == NGX_RIVET_SOURCE_FILE
                           ? NGX_LOG_WARN
                           : NGX_LOG_ERR;

    if (error == NULL && credentials->failures) {
        ngx_log_error(NGX_LOG_WARN, log, 0,
                      "rivet store credentials from %V are refreshed again",
                      &credentials->source.name);

    } else if (error && !credentials->failures) {
        ngx_log_error(level, log, 0,
                      "rivet store cannot refresh credentials from %V: %s%s",
                      &credentials->source.name, error,
                      credentials->held.keys.id[0]
                          ? "; the present ones stay in use"
                          : "");
    }
}


static void
ngx_rivet_credentials_refreshed(ngx_rivet_refresh_t *refresh, const char *error)
{
    ngx_rivet_credentials_t *credentials = (ngx_rivet_credentials_t *) refresh;

    ngx_rivet_credentials_report(credentials, error);

    credentials->failures = error ? credentials->failures + 1 : 0;
    credentials->held.due =
        ngx_current_msec + 1000 * ngx_rivet_credentials_pause(credentials);

    if (error) {
        (void) ngx_cpystrn(credentials->error, (u_char *) error,
                           sizeof(credentials->error));

    } else {
        credentials->held.obtained = ngx_current_msec;
        ngx_rivet_credentials_exchange(credentials);
    }

    ngx_rivet_job_wake_all(&credentials->waiting);
}


/* The master's failure is not logged: the processes will meet it again. */

static void
ngx_rivet_credentials_preread(ngx_rivet_refresh_t *refresh, const char *error)
{
    ((ngx_rivet_credentials_t *) refresh)->held.obtained = ngx_current_msec;
}


static ngx_int_t
ngx_rivet_credentials_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_rivet_shared_keys_t *shared = zone->block;

    return ngx_rivet_lock_init(&shared->lock, log);
}


ngx_rivet_credentials_t *
ngx_rivet_credentials_create(ngx_conf_t *cf, ngx_str_t *name, ngx_str_t *region)
{
    ngx_rivet_source_t      *source;
    ngx_rivet_credentials_t *credentials;

    credentials = ngx_pcalloc(cf->pool, sizeof(ngx_rivet_credentials_t));
    if (credentials == NULL) {
        return NULL;
    }

    source = &credentials->source;

    if (ngx_rivet_source_choose(cf, source, name, region,
                                &credentials->held.keys)
        != NGX_OK)
    {
        return NULL;
    }

    ngx_queue_init(&credentials->waiting);

    if (source->error || source->kind == NGX_RIVET_SOURCE_ENV) {
        return credentials;
    }

    credentials->refreshable = 1;
    credentials->refresh.source = source;
    credentials->refresh.keys = &credentials->held.keys;
    credentials->held.due = ngx_current_msec;

    /* the file may be one that only the master can read */

    if (source->kind == NGX_RIVET_SOURCE_FILE) {
        credentials->refresh.log = cf->log;
        credentials->refresh.handler = ngx_rivet_credentials_preread;
        ngx_rivet_refresh_begin(&credentials->refresh);
    }

    credentials->zone.size = sizeof(ngx_rivet_shared_keys_t);
    credentials->zone.init = ngx_rivet_credentials_init_zone;

    if (ngx_rivet_zone_add(cf, &credentials->zone, "keys", &source->name)
        != NGX_OK) {
        return NULL;
    }

    return credentials;
}


void
ngx_rivet_credentials_start(ngx_rivet_credentials_t *credentials,
                            ngx_rivet_client_t *client, ngx_log_t *log)
{
    credentials->refresh.client = client;
    credentials->refresh.log = log;
    credentials->refresh.handler = ngx_rivet_credentials_refreshed;

    if (credentials->refreshable) {
        ngx_rivet_credentials_exchange(credentials);
    }
}


void
ngx_rivet_credentials_stop(ngx_rivet_credentials_t *credentials)
{
    ngx_rivet_refresh_abort(&credentials->refresh);
}


static void
ngx_rivet_credentials_refresh_if_due(ngx_rivet_credentials_t *credentials)
{
    ngx_rivet_held_keys_t *held = &credentials->held;

    if (!credentials->refreshable || credentials->refresh.pool
        || ngx_rivet_since(held->due) < 0)
    {
        return;
    }

    ngx_rivet_credentials_exchange(credentials);

    if (ngx_rivet_since(held->due) >= 0) {
        ngx_rivet_refresh_begin(&credentials->refresh);
        return;
    }

    /* another process has done it */

    ngx_rivet_credentials_report(credentials, NULL);
    credentials->failures = 0;
}


ngx_rivet_keys_t *
ngx_rivet_credentials_get(ngx_rivet_credentials_t *credentials,
                          ngx_rivet_job_t *job, ngx_rivet_job_pt step)
{
    ngx_flag_t          expired;
    ngx_rivet_keys_t   *keys = &credentials->held.keys;
    ngx_rivet_source_t *source = &credentials->source;

    ngx_rivet_credentials_refresh_if_due(credentials);

    /* once a refresh has failed, expired keys are tried all the same */

    expired =
        keys->expires && keys->expires <= ngx_time() && !credentials->failures;

    if (credentials->refresh.pool && (!keys->id[0] || expired)) {
        ngx_rivet_job_wait(job, &credentials->waiting, step);
        return NULL;
    }

    if (keys->id[0]) {
        return keys;
    }

    job->detail = ngx_rivet_text_format(
        job->op.pool, "from %V: %s", &source->name,
        source->error ? source->error : (char *) credentials->error);

    ngx_rivet_job_finish(job, NGX_RIVET_STORE_DENIED,
                         "no credentials for the store");

    return NULL;
}


void
ngx_rivet_credentials_rejected(ngx_rivet_credentials_t *credentials)
{
    ngx_rivet_held_keys_t *held = &credentials->held;
    ngx_msec_t soon = held->obtained + 1000 * NGX_RIVET_CREDENTIALS_RECHECK;

    if (!credentials->failures && ngx_rivet_after(held->due, soon) > 0) {
        held->due = soon;
    }
}
