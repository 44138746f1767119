/* Runs libFuzzer inside nginx, with the lines of $FUZZ_ARGS as arguments. */

#include "fuzz.h"
#include "host.h"


#define MAX_ARGS 32


int LLVMFuzzerRunDriver(int *argc, char ***argv,
                        int (*run)(const uint8_t *data, size_t size));


void
fuzz_fail(const char *file, int line, const char *text)
{
    (void) fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, text);
    abort();
}


static int
run_one(const uint8_t *data, size_t size)
{
    ngx_str_t        input;
    ngx_pool_t      *pool;
    static ngx_log_t silent;

    pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, &silent);
    REQUIRE(pool != NULL);

    input.len = size;
    input.data = ngx_pnalloc(pool, size);
    REQUIRE(input.data != NULL);
    ngx_memcpy(input.data, data, size);

    fuzz(pool, &input);
    ngx_destroy_pool(pool);

    return 0;
}


int
host_main(ngx_cycle_t *cycle)
{
    int          argc;
    char        *word, *rest, **argv;
    static char *args[MAX_ARGS + 1] = { "fuzz" };

    rest = getenv("FUZZ_ARGS");
    argc = 1;

    while (argc < MAX_ARGS && (word = strsep(&rest, "\n")) != NULL) {
        args[argc++] = word;
    }

    /* nginx's handlers would keep libFuzzer from seeing these */
    (void) signal(SIGALRM, SIG_DFL);
    (void) signal(SIGINT, SIG_DFL);
    (void) signal(SIGTERM, SIG_DFL);

    argv = args;

    return LLVMFuzzerRunDriver(&argc, &argv, run_one);
}
