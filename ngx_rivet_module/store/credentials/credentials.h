/* The keys that requests are signed with, kept fresh from one source. */

#ifndef NGX_RIVET_CREDENTIALS_H
#define NGX_RIVET_CREDENTIALS_H

#include "store/net/client.h"
#include "store/job.h"
#include "store/credentials/keys.h"


typedef struct ngx_rivet_credentials_s ngx_rivet_credentials_t;


/*
 * "name" is the value of "credentials=", or empty. A lack of keys is no error
 * here, since "nginx -t" and "nginx -s" often run without the variables.
 */
ngx_rivet_credentials_t *ngx_rivet_credentials_create(ngx_conf_t *cf,
                                                      ngx_str_t  *name,
                                                      ngx_str_t  *region);

void ngx_rivet_credentials_start(ngx_rivet_credentials_t *credentials,
                                 ngx_rivet_client_t *client, ngx_log_t *log);
void ngx_rivet_credentials_stop(ngx_rivet_credentials_t *credentials);

/*
 * Keys that last until the caller returns to the event loop. After NULL the
 * job is not the caller's: it has ended, or will run "step" later.
 */
ngx_rivet_keys_t *ngx_rivet_credentials_get(
    ngx_rivet_credentials_t *credentials, ngx_rivet_job_t *job,
    ngx_rivet_job_pt step);

/* The store turned the keys down: look for new ones soon. */
void ngx_rivet_credentials_rejected(ngx_rivet_credentials_t *credentials);

#endif
