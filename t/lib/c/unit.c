/* Prints a line a test, "ok NAME" or "not ok NAME: REASON", for unit.test.mjs.
 */

#include "unit.h"
#include "host.h"
#include <inttypes.h>
#include <setjmp.h>


#define MAX_TESTS 256


typedef struct {
    const char *name;
    void (*run)(ngx_pool_t *pool);
} unit_test_t;


static unit_test_t    tests[MAX_TESTS];
static ngx_uint_t     ntests;
static unit_test_t   *current;
static jmp_buf        leave;
static unsigned short sequence[3];


void
unit_register(const char *name, void (*run)(ngx_pool_t *pool))
{
    if (ntests == MAX_TESTS) {
        abort();
    }

    tests[ntests++] = (unit_test_t){ name, run };
}


void
unit_fail(const char *file, int line, const char *format, ...)
{
    va_list args;

    printf("not ok %s: %s:%d: ", current->name, file, line);

    va_start(args, format);
    vprintf(format, args);
    va_end(args);

    printf("\n");

    longjmp(leave, 1);
}


void
unit_check_int(const char *file, int line, const char *text, int64_t actual,
               int64_t expected)
{
    if (actual != expected) {
        unit_fail(file, line, "%s is %" PRId64 ", not %" PRId64, text, actual,
                  expected);
    }
}


void
unit_check_str(const char *file, int line, const char *text, ngx_str_t actual,
               const char *expected)
{
    if (actual.len != strlen(expected)
        || memcmp(actual.data, expected, actual.len) != 0)
    {
        unit_fail(file, line, "%s is \"%.*s\", not \"%s\"", text,
                  (int) actual.len, actual.data, expected);
    }
}


uint32_t
unit_random(uint32_t limit)
{
    return (uint32_t) (erand48(sequence) * limit);
}


static void
run_current(ngx_pool_t *pool)
{
    ngx_memzero(sequence, sizeof(sequence));

    if (setjmp(leave) == 0) {
        current->run(pool);
        printf("ok %s\n", current->name);
    }

    fail_allocation(0);
    (void) fflush(stdout);
}


int
host_main(ngx_cycle_t *cycle)
{
    ngx_pool_t *pool;

    for (current = tests; current < tests + ntests; current++) {
        pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, cycle->log);
        if (pool == NULL) {
            return 1;
        }

        run_current(pool);
        ngx_destroy_pool(pool);
    }

    return 0;
}
