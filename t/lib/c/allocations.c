#include "allocations.h"
#include <execinfo.h>


#define SITES  65536
#define FRAMES 8


static ngx_uint_t countdown;
static ngx_flag_t failed;

/* Shared by all processes: [0] counts failures, the rest is a hash set. */
static ngx_atomic_t *sites;


void
fail_allocation(ngx_uint_t n)
{
    countdown = n;
    failed = 0;
}


ngx_flag_t
allocation_failed(void)
{
    countdown = 0;

    return failed;
}


/*
 * With $FAILED_ALLOCATIONS, the name of a file, each call stack's first
 * allocation fails.  The file remembers them from one nginx to the next.
 */

__attribute__((constructor)) static void
map_sites(void)
{
    int   fd;
    char *name;

    name = getenv("FAILED_ALLOCATIONS");
    if (name == NULL) {
        return;
    }

    fd = open(name, O_RDWR);
    if (fd == -1 || ftruncate(fd, SITES * sizeof(*sites)) == -1) {
        abort();
    }

    sites = mmap(NULL, SITES * sizeof(*sites), PROT_READ | PROT_WRITE,
                 MAP_SHARED, fd, 0);
    if (sites == MAP_FAILED) {
        abort();
    }

    (void) close(fd);
}


static ngx_flag_t
is_new_site(void)
{
    int               n;
    void             *frames[FRAMES];
    ngx_uint_t        i;
    ngx_atomic_uint_t hash;

    hash = 0;

    /* an offset in a page is the same wherever the code was loaded */

    for (n = backtrace(frames, FRAMES); n > 0; n--) {
        hash = hash * 1000003 + ((uintptr_t) frames[n - 1] & 0xfff);
    }

    for (i = hash;; i++) {
        if (ngx_atomic_cmp_set(&sites[1 + i % (SITES - 1)], 0, hash)) {
            (void) ngx_atomic_fetch_add(&sites[0], 1);
            return 1;
        }

        if (sites[1 + i % (SITES - 1)] == hash) {
            return 0;
        }
    }
}


static ngx_flag_t
must_fail(void)
{
    if (sites) {
        return is_new_site();
    }

    if (countdown == 0 || --countdown > 0) {
        return 0;
    }

    failed = 1;

    return 1;
}


/* A block for each allocation shows ASan an overrun inside a pool. */

static void *
own_block(ngx_pool_t *pool, size_t size, ngx_flag_t zero)
{
    void *p;

    p = ngx_pmemalign(pool, size, NGX_POOL_ALIGNMENT);

    return (p && zero) ? memset(p, 0, size) : p;
}


/* tests.mk reads the names to wrap from the lines below. */

#define WRAP_WITH(name, parameters, call)                                      \
    void *__wrap_##name parameters;                                            \
    void *__wrap_##name parameters                                             \
    {                                                                          \
        return must_fail() ? NULL : (call);                                    \
    }

#define WRAP(name, parameters, arguments)                                      \
    void *__real_##name parameters;                                            \
    WRAP_WITH(name, parameters, __real_##name arguments)

/* clang-format off */
WRAP_WITH(ngx_palloc, (ngx_pool_t *p, size_t n), own_block(p, n, 0))
WRAP_WITH(ngx_pnalloc, (ngx_pool_t *p, size_t n), own_block(p, n, 0))
WRAP_WITH(ngx_pcalloc, (ngx_pool_t *p, size_t n), own_block(p, n, 1))
WRAP(ngx_create_pool, (size_t n, ngx_log_t *log), (n, log))
WRAP(ngx_pool_cleanup_add, (ngx_pool_t *p, size_t n), (p, n))
WRAP(ngx_pstrdup, (ngx_pool_t *p, ngx_str_t *s), (p, s))
WRAP(ngx_array_create, (ngx_pool_t *p, ngx_uint_t n, size_t s), (p, n, s))
WRAP(ngx_array_push, (ngx_array_t *a), (a))
WRAP(ngx_array_push_n, (ngx_array_t *a, ngx_uint_t n), (a, n))
WRAP(ngx_list_push, (ngx_list_t *l), (l))
WRAP(ngx_create_temp_buf, (ngx_pool_t *p, size_t n), (p, n))
WRAP(ngx_alloc_chain_link, (ngx_pool_t *p), (p))
WRAP(ngx_alloc, (size_t n, ngx_log_t *log), (n, log))
WRAP(ngx_calloc, (size_t n, ngx_log_t *log), (n, log))
/* clang-format on */
