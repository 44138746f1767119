/*
 * A writer holds flock() on the object's directory from the check of its
 * condition to the rename, which holds across processes and gateways and ends
 * with the process. Readers take no lock: they see the old file or the new.
 */

#include "core/text.h"
#include "store/file/file.h"

#include <sys/file.h>


/* nginx runs with no umask. The top directory decides who gets in. */
#define NGX_RIVET_FILE_MODE     0664
#define NGX_RIVET_FILE_DIR_MODE 0775

/* Not an errno. */
#define NGX_RIVET_FILE_CONFLICT (-1)


typedef struct {
    ngx_rivet_op_t *op;
    u_char         *path;
    u_char         *top;  /* in "path", where the key begins */
    char           *name; /* in "path", its last part */
    ngx_fd_t        dir;
} ngx_rivet_writing_t;


/* Never the store's own: a mistyped name must not make an empty store. */

static ngx_err_t
ngx_rivet_file_make_dirs(ngx_rivet_writing_t *writing)
{
    u_char   *p;
    ngx_err_t err = 0;

    for (p = writing->top; *p && (err == 0 || err == NGX_EEXIST); p++) {
        if (*p == '/') {
            *p = '\0';
            err = mkdir((char *) writing->path, NGX_RIVET_FILE_DIR_MODE)
                      ? ngx_errno
                      : 0;
            *p = '/';
        }
    }

    return err == NGX_EEXIST ? 0 : err;
}


static ngx_err_t
ngx_rivet_file_write_temp(ngx_rivet_writing_t *writing)
{
    ssize_t   n;
    ngx_fd_t  fd;
    ngx_err_t err = 0;
    ngx_str_t rest = writing->op->body;

    /* one that a killed process left may be an object's second name */

    (void) unlinkat(writing->dir, NGX_RIVET_FILE_TEMP, 0);

    fd = openat(writing->dir, NGX_RIVET_FILE_TEMP,
                O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, NGX_RIVET_FILE_MODE);

    if (fd == NGX_INVALID_FILE) {

        /* a delete has taken the directory away since it was opened */

        return ngx_errno == NGX_ENOENT ? NGX_EAGAIN : ngx_errno;
    }

    while (rest.len && (n = ngx_write_fd(fd, rest.data, rest.len)) > 0) {
        rest.data += n;
        rest.len -= n;
    }

    if (rest.len || fdatasync(fd) == -1) {
        err = ngx_errno;
    }

    (void) ngx_close_file(fd);

    return err;
}


static ngx_err_t
ngx_rivet_file_put(ngx_rivet_writing_t *writing)
{
    int                   rc;
    ngx_fd_t              dir = writing->dir;
    ngx_err_t             err = 0;
    ngx_str_t             etag;
    ngx_rivet_op_t       *op = writing->op;
    ngx_rivet_disk_file_t file;

    if (op->if_match.len) {
        err = ngx_rivet_file_load(op, writing->path, &file, &etag);

        if (err == NGX_ENOENT
            || (err == 0 && !ngx_rivet_text_equal(&op->if_match, &etag)))
        {
            return NGX_RIVET_FILE_CONFLICT;
        }
    }

    if (err == 0) {
        err = ngx_rivet_file_etag(op->pool, &op->body, &op->etag);
    }

    if (err) {
        return err;
    }

    err = ngx_rivet_file_write_temp(writing);

    if (err == 0) {

        /* a link spares even a file that somebody made without the lock */

        rc = op->create
                 ? linkat(dir, NGX_RIVET_FILE_TEMP, dir, writing->name, 0)
                 : renameat(dir, NGX_RIVET_FILE_TEMP, dir, writing->name);

        err = rc == -1 ? ngx_errno : 0;
    }

    (void) unlinkat(dir, NGX_RIVET_FILE_TEMP, 0);

    return err == NGX_EEXIST ? NGX_RIVET_FILE_CONFLICT : err;
}


/* Leaves no empty "batches/LOG" behind, but keeps the top-level directories. */

static ngx_err_t
ngx_rivet_file_delete(ngx_rivet_writing_t *writing)
{
    u_char *slash = (u_char *) writing->name - 1;

    if (unlinkat(writing->dir, writing->name, 0) == -1) {
        return ngx_errno == NGX_EISDIR ? 0 : ngx_errno;
    }

    if (ngx_strlchr(writing->top, slash, '/')) {
        (void) unlinkat(writing->dir, NGX_RIVET_FILE_TEMP, 0);

        *slash = '\0';
        (void) rmdir((char *) writing->path);
        *slash = '/';
    }

    return 0;
}


static ngx_err_t
ngx_rivet_file_change(ngx_rivet_writing_t *writing)
{
    ngx_err_t       err;
    ngx_rivet_op_t *op = writing->op;

    writing->name[-1] = '\0';
    writing->dir =
        open((char *) writing->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    writing->name[-1] = '/';

    if (writing->dir == NGX_INVALID_FILE) {
        err = ngx_errno;

        if (err != NGX_ENOENT || op->method != NGX_RIVET_PUT || op->if_match.len
            || (u_char *) writing->name == writing->top)
        {
            return err;
        }

        err = ngx_rivet_file_make_dirs(writing);

        return err ? err : NGX_EAGAIN;
    }

    if (flock(writing->dir, LOCK_EX | LOCK_NB) == -1) {
        err = ngx_errno;

    } else {
        err = op->method == NGX_RIVET_PUT ? ngx_rivet_file_put(writing)
                                          : ngx_rivet_file_delete(writing);

        (void) flock(writing->dir, LOCK_UN);
    }

    if (err == 0 && op->method == NGX_RIVET_PUT && fsync(writing->dir) == -1) {
        err = ngx_errno;
    }

    (void) ngx_close_file(writing->dir);

    return err;
}


void
ngx_rivet_file_write(ngx_rivet_job_t *job)
{
    ngx_err_t           err;
    ngx_rivet_op_t     *op = &job->op;
    ngx_rivet_writing_t writing = { .op = op, .path = job->state };

    writing.top = writing.path + ((ngx_str_t *) op->store->data)->len;
    writing.name = strrchr(job->state, '/') + 1;

    err = ngx_rivet_file_change(&writing);

    if (err == 0) {
        ngx_rivet_job_finish(job, NGX_RIVET_STORE_OK, NULL);

    } else if (err == NGX_EAGAIN) {
        ngx_rivet_job_later(job, ngx_rivet_file_write,
                            1 + (ngx_msec_t) ngx_random() % 4);

    } else if (err == NGX_RIVET_FILE_CONFLICT) {
        ngx_rivet_job_finish(job, NGX_RIVET_STORE_CONFLICT, NULL);

    } else if (err != NGX_ENOENT) {
        ngx_rivet_file_fail(job, err);

    } else if (op->method == NGX_RIVET_DELETE) {
        ngx_rivet_file_absent(job, NGX_RIVET_STORE_OK);

    } else {
        ngx_rivet_file_absent(job, op->if_match.len ? NGX_RIVET_STORE_CONFLICT
                                                    : NGX_RIVET_STORE_FAILED);
    }
}
