/*
 * Writes, in threads. They take turns through flock(), which holds across
 * processes and gateways and ends with the process. An object has one name for
 * its temporary file, whose lock keeps out other writers of that object. From
 * the check of its condition to the rename, a writer also shares the lock of
 * the directory, which deletes and other programs hold alone. Readers take
 * none: they see the old file or the new.
 */

#include "core/text.h"
#include "store/file/file.h"
#include "store/file/thread.h"

#include <sys/file.h>


/* nginx runs with no umask. The top directory decides who gets in. */
#define NGX_RIVET_FILE_MODE     0664
#define NGX_RIVET_FILE_DIR_MODE 0775

/* Microseconds, growing with each try: 20 ms in all. */
#define NGX_RIVET_FILE_LOCK_PAUSE 100
#define NGX_RIVET_FILE_LOCK_TRIES 20

/* Not an errno. */
#define NGX_RIVET_FILE_CONFLICT (-1)


typedef struct {
    ngx_rivet_file_task_t task; /* must come first */

    ngx_flag_t put;
    ngx_flag_t create;
    ngx_str_t  if_match;
    ngx_str_t  body;
    ngx_str_t  etag;

    u_char  *top;  /* in the path, where the key begins */
    char    *name; /* in the path, its last part */
    char     temp[sizeof(NGX_RIVET_FILE_TEMP) + 8];
    ngx_fd_t dir;
} ngx_rivet_writing_t;


/* The directory that holds what follows "slash" in the path. */

static ngx_fd_t
ngx_rivet_file_open_dir(ngx_rivet_writing_t *writing, u_char *slash)
{
    ngx_fd_t fd;

    *slash = '\0';
    fd = open((char *) writing->task.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *slash = '/';

    return fd;
}


/* Never the store's own: a mistyped name must not make an empty store. */

static ngx_err_t
ngx_rivet_file_make_dirs(ngx_rivet_writing_t *writing)
{
    u_char   *slash, *next;
    ngx_fd_t  parent;
    ngx_err_t err = 0;

    for (slash = writing->top - 1;
         err == 0 && (next = (u_char *) ngx_strchr(slash + 1, '/')) != NULL;
         slash = next)
    {
        parent = ngx_rivet_file_open_dir(writing, slash);
        if (parent == NGX_INVALID_FILE) {
            return ngx_errno;
        }

        *next = '\0';

        if (mkdirat(parent, (char *) slash + 1, NGX_RIVET_FILE_DIR_MODE) == 0
                ? fsync(parent) == -1
                : ngx_errno != NGX_EEXIST)
        {
            err = ngx_errno;
        }

        *next = '/';

        (void) ngx_close_file(parent);
    }

    return err;
}


/* It does not wait for good, as the holder may be frozen. */

static ngx_err_t
ngx_rivet_file_lock(ngx_fd_t fd, int kind)
{
    ngx_uint_t tries;

    for (tries = 1; flock(fd, kind | LOCK_NB) == -1; tries++) {
        if (ngx_errno != NGX_EAGAIN || tries == NGX_RIVET_FILE_LOCK_TRIES) {
            return ngx_errno;
        }

        (void) usleep(NGX_RIVET_FILE_LOCK_PAUSE * tries);
    }

    return 0;
}


/* Only the holder of its lock renames or removes a temporary file. */

static ngx_flag_t
ngx_rivet_file_claim_temp(ngx_fd_t dir, const char *name, ngx_fd_t fd)
{
    ngx_file_info_t opened, named;

    return flock(fd, LOCK_EX | LOCK_NB) == 0 && ngx_fd_info(fd, &opened) == 0
           && fstatat(dir, name, &named, 0) == 0
           && ngx_file_uniq(&opened) == ngx_file_uniq(&named);
}


void
ngx_rivet_file_remove_temp(ngx_fd_t dir, const char *name)
{
    ngx_fd_t fd = openat(dir, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd != NGX_INVALID_FILE) {
        if (ngx_rivet_file_claim_temp(dir, name, fd)) {
            (void) unlinkat(dir, name, 0);
        }

        (void) ngx_close_file(fd);
    }
}


static ngx_err_t
ngx_rivet_file_fill(ngx_fd_t fd, ngx_str_t rest)
{
    ssize_t n;

    while (rest.len && (n = ngx_write_fd(fd, rest.data, rest.len)) > 0) {
        rest.data += n;
        rest.len -= n;
    }

    return rest.len || fdatasync(fd) == -1 ? ngx_errno : 0;
}


/* With both locks. */

static ngx_err_t
ngx_rivet_file_replace(ngx_rivet_writing_t *writing)
{
    int                   rc;
    ngx_fd_t              dir = writing->dir;
    ngx_err_t             err;
    ngx_str_t             etag;
    ngx_rivet_disk_file_t file;

    if (writing->if_match.len) {
        err = ngx_rivet_file_load(writing->task.pool, writing->task.path, &file,
                                  &etag);

        if (err) {
            return err == NGX_ENOENT ? NGX_RIVET_FILE_CONFLICT : err;
        }

        if (!ngx_rivet_text_equal(&writing->if_match, &etag)) {
            return NGX_RIVET_FILE_CONFLICT;
        }
    }

    /* a link spares even a file that somebody made without the lock */

    rc = writing->create ? linkat(dir, writing->temp, dir, writing->name, 0)
                         : renameat(dir, writing->temp, dir, writing->name);

    if (rc == -1) {
        return ngx_errno == NGX_EEXIST ? NGX_RIVET_FILE_CONFLICT : ngx_errno;
    }

    return 0;
}


static ngx_err_t
ngx_rivet_file_put(ngx_rivet_writing_t *writing)
{
    ngx_fd_t  fd, dir = writing->dir;
    ngx_err_t err;

    fd = openat(dir, writing->temp, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                NGX_RIVET_FILE_MODE);

    if (fd == NGX_INVALID_FILE) {
        err = ngx_errno;

        ngx_rivet_file_remove_temp(dir, writing->temp);

        /* a delete may have taken the directory away since it was opened */

        return err == NGX_EEXIST || err == NGX_ENOENT ? NGX_EAGAIN : err;
    }

    if (!ngx_rivet_file_claim_temp(dir, writing->temp, fd)) {
        (void) ngx_close_file(fd);
        return NGX_EAGAIN;
    }

    err = ngx_rivet_file_fill(fd, writing->body);

    if (err == 0 && (err = ngx_rivet_file_lock(dir, LOCK_SH)) == 0) {
        err = ngx_rivet_file_replace(writing);

        (void) flock(dir, LOCK_UN);
    }

    if (err || writing->create) {
        (void) unlinkat(dir, writing->temp, 0);
    }

    (void) ngx_close_file(fd);

    return err == 0 && fsync(dir) == -1 ? ngx_errno : err;
}


/* Leaves no empty "batches/LOG" behind, but keeps the top-level directories. */

static ngx_err_t
ngx_rivet_file_delete(ngx_rivet_writing_t *writing)
{
    u_char   *slash = (u_char *) writing->name - 1;
    ngx_err_t err = ngx_rivet_file_lock(writing->dir, LOCK_EX);

    if (err) {
        return err;
    }

    if (unlinkat(writing->dir, writing->name, 0) == -1) {
        return ngx_errno == NGX_EISDIR ? 0 : ngx_errno;
    }

    if (ngx_strlchr(writing->top, slash, '/')) {
        *slash = '\0';
        (void) rmdir((char *) writing->task.path);
        *slash = '/';
    }

    return 0;
}


static ngx_err_t
ngx_rivet_file_change(ngx_rivet_file_task_t *task)
{
    ngx_err_t            err;
    ngx_rivet_writing_t *writing = (ngx_rivet_writing_t *) task;

    writing->dir =
        ngx_rivet_file_open_dir(writing, (u_char *) writing->name - 1);

    if (writing->dir == NGX_INVALID_FILE) {
        err = ngx_errno;

        if (err != NGX_ENOENT || !writing->put || writing->if_match.len
            || (u_char *) writing->name == writing->top)
        {
            return err;
        }

        err = ngx_rivet_file_make_dirs(writing);

        return err ? err : NGX_EAGAIN;
    }

    err = writing->put ? ngx_rivet_file_put(writing)
                       : ngx_rivet_file_delete(writing);

    (void) ngx_close_file(writing->dir);

    return err == 0 && writing->put
               ? ngx_rivet_file_etag(task->pool, &writing->body, &writing->etag)
               : err;
}


static void
ngx_rivet_file_on_changed(ngx_rivet_job_t *job)
{
    ngx_rivet_op_t      *op = &job->op;
    ngx_rivet_writing_t *writing = job->state;
    ngx_err_t            err = writing->task.err;

    if (err == 0) {
        op->etag = writing->etag;
        ngx_rivet_job_finish(job, NGX_RIVET_STORE_OK, NULL);

    } else if (err == NGX_EAGAIN) {
        ngx_rivet_job_later(job, ngx_rivet_file_task_run,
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


void
ngx_rivet_file_write(ngx_rivet_job_t *job)
{
    ngx_rivet_op_t      *op = &job->op;
    ngx_rivet_writing_t *writing;

    writing = ngx_rivet_file_task_create(job, sizeof(ngx_rivet_writing_t));

    if (writing) {
        writing->body = ngx_rivet_text_copy(writing->task.pool, &op->body);
        writing->if_match =
            ngx_rivet_text_copy(writing->task.pool, &op->if_match);
    }

    if (writing == NULL || writing->body.data == NULL
        || writing->if_match.data == NULL)
    {
        ngx_rivet_job_no_memory(job);
        return;
    }

    writing->put = op->method == NGX_RIVET_PUT;
    writing->create = op->create;
    writing->top = writing->task.path + ((ngx_str_t *) op->store->data)->len;
    writing->name = strrchr((char *) writing->task.path, '/') + 1;

    (void) ngx_sprintf((u_char *) writing->temp, NGX_RIVET_FILE_TEMP "%08xD",
                       ngx_crc32_short(op->key.data, op->key.len));

    writing->task.work = ngx_rivet_file_change;
    writing->task.done = ngx_rivet_file_on_changed;

    ngx_rivet_file_task_run(job);
}
