/*
 * A test-only nginx module.  nginx runs as a single process, and calls
 * host_main() once its events and timers are ready; then it exits.
 */

#ifndef HOST_H
#define HOST_H


#include <ngx_config.h>
#include <ngx_core.h>


int host_main(ngx_cycle_t *cycle);


#endif /* HOST_H */
