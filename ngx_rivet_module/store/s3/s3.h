/* The store as a bucket on an S3 server. */

#ifndef NGX_RIVET_S3_H
#define NGX_RIVET_S3_H

#include "store/credentials/credentials.h"
#include "store/queues.h"
#include "store/s3/sigv4.h"


/* The parameters of "rivet_store" that only a bucket has; zero if not given. */
typedef struct {
    ngx_str_t  endpoint;
    ngx_str_t  region;
    ngx_str_t  addressing;
    ngx_str_t  credentials;
    ngx_str_t  ca;
    ngx_uint_t connections;
} ngx_rivet_s3_conf_t;

typedef struct {
    ngx_str_t origin; /* scheme and host */
    ngx_str_t host;
    ngx_str_t bucket; /* its path, which is empty if the host names it */
    ngx_str_t prefix; /* empty, or ends in "/" */

    ngx_rivet_credentials_t *credentials;
    ngx_rivet_signer_t       signer;
    ngx_rivet_client_t       client;
    ngx_rivet_job_queues_t   queues;
} ngx_rivet_s3_t;


extern const ngx_rivet_backend_t ngx_rivet_s3_backend;


/* "place" is BUCKET[/PREFIX]. Logs what is wrong. */
ngx_int_t ngx_rivet_s3_configure(ngx_conf_t *cf, ngx_rivet_store_t *store,
                                 ngx_str_t *place, ngx_rivet_s3_conf_t *conf);

#endif
