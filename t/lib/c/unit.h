/*
 * Unit tests.  Each file in t/unit holds functions such as
 *
 *     TEST(an_empty_name_is_refused)
 *     {
 *         CHECK_INT(check_name(pool, STR("")), NGX_ERROR);
 *     }
 *
 * "pool" is the test's own.  A failed check ends the test, even in a helper.
 */

#ifndef UNIT_H
#define UNIT_H


#include "allocations.h"


#define TEST(name)                                                             \
    static void                              name(ngx_pool_t *pool);           \
    __attribute__((constructor)) static void register_##name(void)             \
    {                                                                          \
        unit_register(#name, name);                                            \
    }                                                                          \
    static void name(ngx_pool_t *pool)

/* A pointer to an ngx_str_t that holds a C string. */
#define STR(text) (&(ngx_str_t){ strlen(text), (u_char *) (text) })

#define FAIL(...) unit_fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? (void) 0 : FAIL("%s", #condition))

#define CHECK_INT(actual, expected)                                            \
    unit_check_int(__FILE__, __LINE__, #actual, (int64_t) (actual),            \
                   (int64_t) (expected))

/* Compares an ngx_str_t, not a pointer to one, with a C string. */
#define CHECK_STR(actual, expected)                                            \
    unit_check_str(__FILE__, __LINE__, #actual, actual, expected)


void unit_register(const char *name, void (*run)(ngx_pool_t *pool));

/* The format is printf()'s, not nginx's. */
__attribute__((noreturn, format(printf, 3, 4))) void unit_fail(
    const char *file, int line, const char *format, ...);

void unit_check_int(const char *file, int line, const char *text,
                    int64_t actual, int64_t expected);
void unit_check_str(const char *file, int line, const char *text,
                    ngx_str_t actual, const char *expected);

/* A number below "limit", from a sequence that restarts with each test. */
uint32_t unit_random(uint32_t limit);


#endif /* UNIT_H */
