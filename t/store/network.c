/*
 * Preloaded into the store's tests. No name is looked up and no connection
 * leaves loopback, whatever default a mistake falls back on; an attempt is
 * logged in words that fail the test. Only these names are known:
 *
 *   localhost
 *   file.test            the address in ./address, if there is such a file
 *   stalled.test         none, after 30 seconds
 *   last.test            none, once the process is about to end
 *   PORT.half-dead.test  two, of which the first never answers
 *
 * If there is a ./system-certs, it stands in for the system's authorities.
 */

#define _GNU_SOURCE

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>


#define REAL(name) ((__typeof__(&name)) dlsym(RTLD_NEXT, #name))

#define SYSTEM_CERTS "/etc/ssl/certs/"


static int
half_dead(const char *name, const char *service, const struct addrinfo *req,
          struct addrinfo **pai)
{
    static int listener;

    struct sockaddr_in silent = { .sin_family = AF_INET,
                                  .sin_port = htons(strtol(name, NULL, 10)),
                                  .sin_addr = { inet_addr("127.0.0.2") } };

    /* a listener whose queue is full drops further attempts */

    if (!listener) {
        listener = socket(AF_INET, SOCK_STREAM, 0);

        if (bind(listener, &silent, sizeof(silent)) || listen(listener, 0)
            || connect(socket(AF_INET, SOCK_STREAM, 0), &silent,
                       sizeof(silent)))
        {
            abort();
        }
    }

    return REAL(getaddrinfo)("127.0.0.2", service, req, pai)
           || REAL(getaddrinfo)("127.0.0.1", service, req, &(*pai)->ai_next);
}


static int
from_file(const char *service, const struct addrinfo *req,
          struct addrinfo **pai)
{
    char            address[64] = "";
    FILE           *file = fopen("address", "r");
    struct addrinfo numeric = *req;

    if (file == NULL) {
        return EAI_NONAME;
    }

    (void) !fgets(address, sizeof(address), file);
    (void) fclose(file);

    numeric.ai_flags |= AI_NUMERICHOST;

    return REAL(getaddrinfo)(address, service, &numeric, pai);
}


static sem_t exiting;


static void
let_lookup_end(void)
{
    (void) sem_post(&exiting);
    (void) usleep(300000);
}


int
getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
            struct addrinfo **pai)
{
    if (strcmp(name, "localhost") == 0) {
        return REAL(getaddrinfo)("127.0.0.1", service, req, pai);
    }

    if (strcmp(name, "file.test") == 0) {
        return from_file(service, req, pai);
    }

    if (strstr(name, "half-dead.test")) {
        return half_dead(name, service, req, pai);
    }

    if (strcmp(name, "last.test") == 0) {
        (void) sem_init(&exiting, 0, 0);
        (void) atexit(let_lookup_end);
        (void) sem_wait(&exiting);

    } else if (strstr(name, "stalled.test")) {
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


static const char *
certs(const char *path, char *moved)
{
    if (strncmp(path, SYSTEM_CERTS, strlen(SYSTEM_CERTS)) != 0
        || access("system-certs", F_OK) != 0)
    {
        return path;
    }

    (void) snprintf(moved, PATH_MAX, "system-certs/%s",
                    path + strlen(SYSTEM_CERTS));

    return moved;
}


#define MOVE_CERTS(result, name, path, type, second)                           \
    result name(const char *path, type second)                                 \
    {                                                                          \
        char moved[PATH_MAX];                                                  \
        return REAL(name)(certs(path, moved), second);                         \
    }

MOVE_CERTS(FILE *, fopen, filename, const char *, modes)
MOVE_CERTS(FILE *, fopen64, filename, const char *, modes)
MOVE_CERTS(int, stat, file, struct stat *, buf)
MOVE_CERTS(int, stat64, file, struct stat64 *, buf)
