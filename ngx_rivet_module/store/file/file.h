/* The store as a directory on a local disk. */

#ifndef NGX_RIVET_FILE_H
#define NGX_RIVET_FILE_H

#include "store/job.h"


/* What a write is called, in its directory, until it is whole. */
#define NGX_RIVET_FILE_DRAFT ".rivet~"

#define NGX_RIVET_FILE_ETAG_LEN (sizeof("\"\"") - 1 + 32)


typedef struct {
    ngx_str_t       text; /* NULL data if it is too large to be read */
    ngx_file_info_t info;
    u_char          etag[NGX_RIVET_FILE_ETAG_LEN];
} ngx_rivet_file_t;


/* "dir" is what follows "file://". Logs what is wrong. */
ngx_int_t ngx_rivet_file_configure(ngx_conf_t *cf, ngx_rivet_store_t *store,
                                   ngx_str_t *dir);

/* The rest is for the backend's own files. job->state starts as the path. */

/* NGX_ENOENT for all that is no object. After 0, ngx_free() text.data. */
ngx_err_t ngx_rivet_file_load(u_char *path, ngx_rivet_file_t *file);

/* Sets "etag" if the file that "info" describes is as it was remembered. */
ngx_flag_t ngx_rivet_file_recall(ngx_rivet_file_t *file);
void       ngx_rivet_file_remember(ngx_rivet_file_t *file);

/* Sets op.etag for an object with this text. */
ngx_err_t ngx_rivet_file_tag(ngx_rivet_op_t *op, const ngx_str_t *text);

/* These end the job. absent() tells a missing key from a missing store. */
void ngx_rivet_file_absent(ngx_rivet_job_t         *job,
                           ngx_rivet_store_result_e result);
void ngx_rivet_file_fail(ngx_rivet_job_t *job, ngx_err_t err);

void ngx_rivet_file_write(ngx_rivet_job_t *job);
void ngx_rivet_file_list(ngx_rivet_job_t *job);

#endif
