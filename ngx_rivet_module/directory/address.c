/* The spelling of a worker's address. */

#include "directory/record.h"


static ngx_flag_t
ngx_rivet_address_is_host(ngx_str_t *host)
{
    size_t    i, label = 0, letters = 0;
    ngx_str_t c;

    for (i = 0; i < host->len; i++) {
        c = (ngx_str_t){ 1, &host->data[i] };

        if (*c.data == '.' && label) {
            label = 0;

        } else if (!ngx_rivet_name_is_valid(&c) || ++label > 63) {
            return 0;

        } else if (*c.data < '0' || *c.data > '9') {
            letters++;
        }
    }

    /* digits and dots alone are a mistyped IPv4 address */

    return letters > 0;
}


ngx_int_t
ngx_rivet_address_parse(ngx_rivet_address_t *endpoint, const ngx_str_t *address)
{
    size_t          n;
    ngx_int_t       port;
    ngx_str_t      *host = &endpoint->host;
    ngx_sockaddr_t *sa = &endpoint->sockaddr;

    ngx_memzero(endpoint, sizeof(ngx_rivet_address_t));

    for (n = address->len; n && address->data[n - 1] != ':'; n--) {
        /* void */
    }

    if (n < 2 || address->len > NGX_RIVET_ADDRESS_MAX) {
        return NGX_ERROR;
    }

    port = ngx_atoi(address->data + n, address->len - n);
    if (port < 1 || port > 65535) {
        return NGX_ERROR;
    }

    endpoint->port = (in_port_t) port;
    *host = (ngx_str_t){ n - 1, address->data };

#if (NGX_HAVE_INET6)
    if (host->data[0] == '[' && host->data[host->len - 1] == ']') {
        sa->sockaddr_in6.sin6_family = AF_INET6;
        sa->sockaddr_in6.sin6_port = htons(endpoint->port);
        endpoint->socklen = sizeof(struct sockaddr_in6);

        return ngx_inet6_addr(host->data + 1, host->len - 2,
                              sa->sockaddr_in6.sin6_addr.s6_addr);
    }
#endif

    sa->sockaddr_in.sin_addr.s_addr = ngx_inet_addr(host->data, host->len);

    if (sa->sockaddr_in.sin_addr.s_addr == INADDR_NONE) {
        return ngx_rivet_address_is_host(host) ? NGX_OK : NGX_ERROR;
    }

    sa->sockaddr_in.sin_family = AF_INET;
    sa->sockaddr_in.sin_port = htons(endpoint->port);
    endpoint->socklen = sizeof(struct sockaddr_in);

    return NGX_OK;
}
