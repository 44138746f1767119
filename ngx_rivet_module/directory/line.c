#include "directory/line.h"
#include "directory/tables/tables.h"


/* Zeroed while the group is not among those that take turns. */
typedef struct {
    ngx_queue_t lookups;
    ngx_queue_t turn;
} ngx_rivet_line_group_t;


static ngx_rivet_line_group_t ngx_rivet_line_groups[NGX_RIVET_GROUPS];
static ngx_queue_t            ngx_rivet_line_turns = { &ngx_rivet_line_turns,
                                                       &ngx_rivet_line_turns };


/* One IPv6 client has a whole /64 to choose addresses from. */

static ngx_str_t
ngx_rivet_client_address(struct sockaddr *sa)
{
#if (NGX_HAVE_INET6)
    struct in6_addr *ipv6;

    if (sa && sa->sa_family == AF_INET6) {
        ipv6 = &((struct sockaddr_in6 *) sa)->sin6_addr;

        return IN6_IS_ADDR_V4MAPPED(ipv6) ? (ngx_str_t){ 4, &ipv6->s6_addr[12] }
                                          : (ngx_str_t){ 8, ipv6->s6_addr };
    }
#endif

    if (sa && sa->sa_family == AF_INET) {
        return (ngx_str_t){ 4,
                            (u_char *) &((struct sockaddr_in *) sa)->sin_addr };
    }

    return (ngx_str_t) ngx_string("");
}


ngx_uint_t
ngx_rivet_lookup_client(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    ngx_str_t               address = ngx_rivet_client_address(lookup->client);
    ngx_rivet_fingerprint_t hash = { { 0, 0 } };

    /* salted, so that nobody can choose whose group to be in */

    (void) ngx_rivet_directory_fingerprint(dir, &address, &hash);

    return hash.word[0] % NGX_RIVET_CLIENT_GROUPS;
}


ngx_uint_t
ngx_rivet_lookup_group(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    if (lookup->route_failed) {
        return NGX_RIVET_CLIENT_GROUPS
               + ngx_rivet_worker_index(lookup->route.worker);
    }

    return lookup->answer == NGX_RIVET_NO_WORKER
               ? NGX_RIVET_GROUPS - 1
               : ngx_rivet_lookup_client(dir, lookup);
}


void
ngx_rivet_line_join(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    ngx_rivet_line_group_t *group =
        &ngx_rivet_line_groups[ngx_rivet_lookup_group(dir, lookup)];

    if (group->turn.next == NULL) {
        ngx_queue_init(&group->lookups);
        ngx_queue_insert_tail(&ngx_rivet_line_turns, &group->turn);
    }

    ngx_queue_insert_tail(&group->lookups, &lookup->queue);
}


ngx_rivet_lookup_t *
ngx_rivet_line_next(void)
{
    ngx_rivet_line_group_t *group;

    while (!ngx_rivet_line_is_empty()) {
        group = ngx_queue_data(ngx_queue_head(&ngx_rivet_line_turns),
                               ngx_rivet_line_group_t, turn);

        ngx_queue_remove(&group->turn);

        if (!ngx_queue_empty(&group->lookups)) {
            ngx_queue_insert_tail(&ngx_rivet_line_turns, &group->turn);

            return ngx_queue_data(ngx_queue_head(&group->lookups),
                                  ngx_rivet_lookup_t, queue);
        }

        ngx_memzero(group, sizeof(ngx_rivet_line_group_t));
    }

    return NULL;
}


ngx_flag_t
ngx_rivet_line_is_empty(void)
{
    return ngx_queue_empty(&ngx_rivet_line_turns);
}
