/*
 * In sanitized builds the linker sends the product's allocations through
 * allocations.c, which can make them fail.
 */

#ifndef ALLOCATIONS_H
#define ALLOCATIONS_H


#include <ngx_config.h>
#include <ngx_core.h>


/* The nth allocation from now fails, once.  0 cancels. */
void fail_allocation(ngx_uint_t n);

/* Cancels, and tells whether the allocation was reached. */
ngx_flag_t allocation_failed(void);


#endif /* ALLOCATIONS_H */
