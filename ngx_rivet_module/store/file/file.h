/* The store as a directory on a local disk. */

#ifndef NGX_RIVET_STORE_FILE_H
#define NGX_RIVET_STORE_FILE_H

#include "core/disk.h"
#include "store/job.h"


/* How a write's name begins, in its directory, until it is whole. */
#define NGX_RIVET_FILE_TEMP ".rivet~"

#define NGX_RIVET_FILE_ETAG_LEN (sizeof("\"\"") - 1 + 32)


/* "dir" is what follows "file://". Logs what is wrong. */
ngx_int_t ngx_rivet_file_configure(ngx_conf_t *cf, ngx_rivet_store_t *store,
                                   ngx_str_t *dir);

/* The rest is for the backend's own files. job->state starts as the path. */

/*
 * Reads an object. NGX_ENOENT for all that is no
 * object. The text's data is NULL if the file is too large to be read.
 */
ngx_err_t ngx_rivet_file_load(ngx_pool_t *pool, u_char *path,
                              ngx_rivet_disk_file_t *file, ngx_str_t *etag);

/* The ETag of an object with this text. */
ngx_err_t ngx_rivet_file_etag(ngx_pool_t *pool, const ngx_str_t *text,
                              ngx_str_t *etag);

/* These end the job. absent() tells a missing key from a missing store. */
void ngx_rivet_file_absent(ngx_rivet_job_t         *job,
                           ngx_rivet_store_result_e result);
void ngx_rivet_file_fail(ngx_rivet_job_t *job, ngx_err_t err);

/* Removes a temporary file, unless its writer is alive. */
void ngx_rivet_file_remove_temp(ngx_fd_t dir, const char *name);

void ngx_rivet_file_write(ngx_rivet_job_t *job);
void ngx_rivet_file_list(ngx_rivet_job_t *job);

#endif
