#include "store/net/resolver.h"
#include "core/text.h"
#include "core/timer.h"
#include "store/threads.h"


/* Milliseconds. */
#define NGX_RIVET_RESOLVER_REFRESH 5000
#define NGX_RIVET_RESOLVER_UNUSED  60000

#define NGX_RIVET_RESOLVER_TEXT_MAX 1024


struct ngx_rivet_host_s {
    ngx_rivet_host_t *next;
    ngx_str_t         name;
    ngx_msec_t        used;
    ngx_msec_t        ended; /* when the last lookup did */
    int               error; /* of the last lookup */
    unsigned          asking : 1;

    size_t len; /* 0 until a lookup succeeds */
    u_char addresses[NGX_RIVET_RESOLVER_TEXT_MAX];

    /* The thread's, until it sets "done". */
    struct addrinfo *found;
    int              result;
    int              done;
};


static void *
ngx_rivet_host_thread(void *data)
{
    struct addrinfo   hints = { .ai_socktype = SOCK_STREAM };
    ngx_rivet_host_t *host = data;

    host->result =
        getaddrinfo((char *) host->name.data, NULL, &hints, &host->found);

    __atomic_store_n(&host->done, 1, __ATOMIC_RELEASE);

    return NULL;
}


static void
ngx_rivet_host_ask(ngx_rivet_host_t *host)
{
    host->asking = 1;
    host->done = 0;

    if (ngx_rivet_thread_start(ngx_rivet_host_thread, host) != 0) {
        host->result = EAI_MEMORY;
        host->done = 1;
    }
}


static void
ngx_rivet_host_keep(ngx_rivet_host_t *host)
{
    u_char           text[NGX_INET6_ADDRSTRLEN], *p = host->addresses;
    u_char          *last = p + sizeof(host->addresses) - sizeof("[],");
    size_t           len;
    struct addrinfo *ai;

    for (ai = host->found; ai && p + sizeof(text) < last; ai = ai->ai_next) {
        len = ngx_sock_ntop(ai->ai_addr, ai->ai_addrlen, text, sizeof(text), 0);
        p = ngx_sprintf(p, ai->ai_family == AF_INET6 ? "[%*s]," : "%*s,", len,
                        text);
    }

    host->len = p - host->addresses - 1;

    freeaddrinfo(host->found);
}


static void
ngx_rivet_host_collect(ngx_rivet_host_t *host, ngx_log_t *log)
{
    if (!host->asking || !__atomic_load_n(&host->done, __ATOMIC_ACQUIRE)) {
        return;
    }

    if (host->result == 0) {
        ngx_rivet_host_keep(host);

    } else if (host->len && !host->error) {
        ngx_log_error(NGX_LOG_WARN, log, 0,
                      "rivet cannot look up \"%V\": %s; its last addresses "
                      "stay in use",
                      &host->name, gai_strerror(host->result));
    }

    host->asking = 0;
    host->error = host->result;
    host->ended = ngx_current_msec;
}


/* Takes in the lookups that have ended, and frees hosts that are not in use. */

static void
ngx_rivet_resolver_sweep(ngx_rivet_resolver_t *resolver, ngx_msec_int_t unused)
{
    ngx_rivet_host_t *host, **link = &resolver->hosts;

    while ((host = *link) != NULL) {
        ngx_rivet_host_collect(host, resolver->log);

        if (!host->asking && ngx_rivet_since(host->used) >= unused) {
            *link = host->next;
            ngx_free(host);

        } else {
            link = &host->next;
        }
    }
}


static ngx_rivet_host_t *
ngx_rivet_resolver_host(ngx_rivet_resolver_t *resolver, const ngx_str_t *name)
{
    ngx_rivet_host_t *host;

    for (host = resolver->hosts; host; host = host->next) {
        if (ngx_rivet_text_equal(&host->name, name)) {
            return host;
        }
    }

    host = ngx_calloc(sizeof(ngx_rivet_host_t) + name->len + 1, resolver->log);
    if (host == NULL) {
        return NULL;
    }

    host->name = (ngx_str_t){ name->len, (u_char *) &host[1] };
    ngx_memcpy(host->name.data, name->data, name->len);

    host->next = resolver->hosts;
    resolver->hosts = host;

    return host;
}


ngx_int_t
ngx_rivet_resolve(ngx_rivet_resolver_t *resolver, const ngx_str_t *name,
                  ngx_msec_t since, ngx_str_t *answer)
{
    ngx_rivet_host_t *host;

    ngx_rivet_resolver_sweep(resolver, NGX_RIVET_RESOLVER_UNUSED);

    host = ngx_rivet_resolver_host(resolver, name);
    if (host == NULL) {
        return NGX_ERROR;
    }

    host->used = ngx_current_msec;

    if (!host->len && host->error && ngx_rivet_after(host->ended, since) >= 0) {
        *answer = ngx_rivet_text_of(gai_strerror(host->error));
        return NGX_DECLINED;
    }

    if (!host->asking
        && (!host->len
            || ngx_rivet_since(host->ended) >= NGX_RIVET_RESOLVER_REFRESH))
    {
        ngx_rivet_host_ask(host);
    }

    *answer = (ngx_str_t){ host->len, host->addresses };

    return host->len ? NGX_OK : NGX_AGAIN;
}


void
ngx_rivet_resolver_stop(ngx_rivet_resolver_t *resolver)
{
    ngx_rivet_resolver_sweep(resolver, 0);
}
