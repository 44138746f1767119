#include "store/net/address.h"


#ifndef NGX_RIVET_LINK_LOCAL
#define NGX_RIVET_LINK_LOCAL 0xa9fe /* 169.254/16 */
#endif


/* Unspecified (0/8), link-local, or multicast and the reserved rest. */

static ngx_flag_t
ngx_rivet_address_is_special(const u_char *ipv4)
{
    return ipv4[0] == 0 || (ipv4[0] << 8 | ipv4[1]) == NGX_RIVET_LINK_LOCAL
           || ipv4[0] >= 224;
}


ngx_flag_t
ngx_rivet_address_is_allowed(struct sockaddr *sa, ngx_array_t *allow)
{
#if (NGX_HAVE_INET6)
    struct in6_addr *ipv6;
#endif

    if (allow && ngx_cidr_match(sa, allow) == NGX_OK) {
        return 1;
    }

#if (NGX_HAVE_INET6)
    if (sa->sa_family == AF_INET6) {
        ipv6 = &((struct sockaddr_in6 *) sa)->sin6_addr;

        if (IN6_IS_ADDR_V4MAPPED(ipv6)) {
            return !ngx_rivet_address_is_special(&ipv6->s6_addr[12]);
        }

        return !IN6_IS_ADDR_UNSPECIFIED(ipv6) && !IN6_IS_ADDR_LINKLOCAL(ipv6)
               && !IN6_IS_ADDR_MULTICAST(ipv6);
    }
#endif

    return !ngx_rivet_address_is_special(
        (u_char *) &((struct sockaddr_in *) sa)->sin_addr);
}
