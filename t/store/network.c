/*
 * Preloaded into the store's tests. No name is looked up and no connection
 * leaves loopback, whatever default a mistake falls back on; an attempt is
 * logged in words that fail the test. Names in "stalled.test" take 30 seconds,
 * and the first address of "half-dead.test" never answers.
 */

#define _GNU_SOURCE

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>


static int
half_dead(const char *service, const struct addrinfo *req,
          struct addrinfo **pai)
{
    int                      listener = socket(AF_INET, SOCK_STREAM, 0);
    __typeof__(&getaddrinfo) real = dlsym(RTLD_NEXT, "getaddrinfo");

    /* a listener whose queue is full drops further attempts */

    if (real("127.0.0.2", service, req, pai)
        || bind(listener, (*pai)->ai_addr, (*pai)->ai_addrlen)
        || listen(listener, 0)
        || connect(socket(AF_INET, SOCK_STREAM, 0), (*pai)->ai_addr,
                   (*pai)->ai_addrlen))
    {
        return EAI_FAIL;
    }

    return real("127.0.0.1", service, req, &(*pai)->ai_next);
}


int
getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
            struct addrinfo **pai)
{
    if (strcmp(name, "half-dead.test") == 0) {
        return half_dead(service, req, pai);
    }

    if (strstr(name, "stalled.test")) {
        (void) dprintf(STDERR_FILENO, "the resolver stalls\n");
        (void) sleep(30);

    } else if (strstr(name, "unknown.test") == NULL) {
        (void) dprintf(STDERR_FILENO, "[alert] a lookup of %s\n", name);
    }

    return EAI_NONAME;
}


int
connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    const struct sockaddr_in  *v4 = addr.__sockaddr_in__;
    const struct sockaddr_in6 *v6 = addr.__sockaddr_in6__;

    if ((v4->sin_family == AF_INET && ntohl(v4->sin_addr.s_addr) >> 24 != 127)
        || (v4->sin_family == AF_INET6
            && !IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr)))
    {
        (void) dprintf(STDERR_FILENO, "[alert] a connection off loopback\n");
        errno = ENETUNREACH;
        return -1;
    }

    return (int) syscall(SYS_connect, fd, v4, len);
}
