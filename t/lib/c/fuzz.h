/*
 * Each file in t/fuzz defines fuzz().  NAME.seeds beside it holds sample
 * inputs, one a line, with \n, \r and \xNN for bytes that a line cannot hold.
 */

#ifndef FUZZ_H
#define FUZZ_H


#include <ngx_config.h>
#include <ngx_core.h>


#define REQUIRE(condition)                                                     \
    ((condition) ? (void) 0 : fuzz_fail(__FILE__, __LINE__, #condition))


/* The input is a writable copy of exactly its length, and lives in the pool. */
void fuzz(ngx_pool_t *pool, ngx_str_t *input);

__attribute__((noreturn)) void fuzz_fail(const char *file, int line,
                                         const char *text);


#endif /* FUZZ_H */
