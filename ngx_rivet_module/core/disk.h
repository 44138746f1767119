/* Whole files, read in line. */

#ifndef NGX_RIVET_DISK_H
#define NGX_RIVET_DISK_H

#include <ngx_config.h>
#include <ngx_core.h>


typedef struct {
    ngx_str_t       text; /* from the pool, with a NUL after it */
    ngx_file_info_t info;
} ngx_rivet_disk_file_t;


/*
 * "flags" are added to those of open(). Returns 0 or an errno, and logs
 * nothing. EISDIR stands for all that is not a regular file. EFBIG means more
 * than "limit" bytes: "info" is set, and the text's data is NULL.
 */
ngx_err_t ngx_rivet_disk_read(ngx_pool_t *pool, u_char *path, int flags,
                              size_t limit, ngx_rivet_disk_file_t *file);

#endif
