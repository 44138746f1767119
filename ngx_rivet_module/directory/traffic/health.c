#include "directory/traffic/health.h"
#include "core/timer.h"


#define NGX_RIVET_HEALTH_ACTORS   3 /* that must fail, at least */
#define NGX_RIVET_HEALTH_CONNECTS 3
#define NGX_RIVET_HEALTH_WINDOW   10000

#define NGX_RIVET_HEALTH_PAUSE_MIN 10000
#define NGX_RIVET_HEALTH_PAUSE_MAX 160000


const char *const ngx_rivet_healths[NGX_RIVET_HEALTHS] = {
    [NGX_RIVET_HEALTHY] = "healthy",
    [NGX_RIVET_FAILING] = "failing",
    [NGX_RIVET_UNREACHABLE] = "unreachable",
};


/*
 * Votes last for one or two windows. But failures with no success in between
 * add up however far apart they are, or a quiet worker could never be judged.
 */

static void
ngx_rivet_health_age(ngx_rivet_health_t *health, ngx_msec_t now)
{
    ngx_msec_t            age = now - health->aged;
    ngx_rivet_outcomes_t *outcomes = &health->outcomes;

    /* another process's clock may be a little ahead */

    if (age < NGX_RIVET_HEALTH_WINDOW || -age < NGX_RIVET_HEALTH_WINDOW) {
        return;
    }

    if (outcomes->good & health->recent) {
        outcomes->bad &= health->recent;
    }

    outcomes->good &=
        age < (ngx_msec_t) 2 * NGX_RIVET_HEALTH_WINDOW ? health->recent : 0;

    health->recent = 0;
    health->aged = now;
}


static ngx_rivet_health_e
ngx_rivet_health_verdict(ngx_rivet_health_t *health)
{
    int good = __builtin_popcountll(health->outcomes.good);
    int bad = __builtin_popcountll(health->outcomes.bad);

    if (health->outcomes.failed_connects >= NGX_RIVET_HEALTH_CONNECTS) {
        return NGX_RIVET_UNREACHABLE;
    }

    if (health->state == NGX_RIVET_FAILING) {
        return good > bad ? NGX_RIVET_HEALTHY : NGX_RIVET_FAILING;
    }

    return bad >= NGX_RIVET_HEALTH_ACTORS && bad > good ? NGX_RIVET_FAILING
                                                        : NGX_RIVET_HEALTHY;
}


void
ngx_rivet_health_update(ngx_rivet_health_t         *health,
                        const ngx_rivet_outcomes_t *news, ngx_msec_t now)
{
    ngx_rivet_health_e    was = health->state;
    ngx_rivet_outcomes_t *all = &health->outcomes;

    if (!news->reached && news->failed_connects == 0) {
        return;
    }

    ngx_rivet_health_age(health, now);

    all->good = (all->good & ~news->bad) | news->good;
    all->bad = (all->bad & ~news->good) | news->bad;
    all->failed_connects = ngx_min(
        news->failed_connects + (news->reached ? 0 : all->failed_connects),
        NGX_RIVET_HEALTH_CONNECTS);

    health->recent |= news->good | news->bad;
    health->state = ngx_rivet_health_verdict(health);

    if (was == NGX_RIVET_HEALTHY && health->state != was) {
        health->pause = NGX_RIVET_HEALTH_PAUSE_MIN;
        health->trial = now + health->pause;
    }
}


ngx_flag_t
ngx_rivet_health_avoids(ngx_rivet_health_t *health, ngx_msec_t now)
{
    return health->state != NGX_RIVET_HEALTHY
           && ngx_rivet_after(health->trial, now) > 0;
}


void
ngx_rivet_health_placed(ngx_rivet_health_t *health, ngx_msec_t now)
{
    if (health->state == NGX_RIVET_HEALTHY
        || ngx_rivet_health_avoids(health, now)) {
        return;
    }

    /* it is judged by what happens from now on */

    health->outcomes.good = 0;
    health->outcomes.bad = 0;

    health->pause = ngx_min(2 * health->pause, NGX_RIVET_HEALTH_PAUSE_MAX);
    health->trial = now + health->pause;
}
