/*
 * A thread finds and sorts the names in a tree. The event loop then makes
 * objects of the first ones, a little a turn, as an ETag may need its file
 * read.
 */

#include "core/text.h"
#include "store/file/file.h"
#include "store/file/thread.h"


/* A turn's work, in bytes; to open a file costs as much as so many. */
#define NGX_RIVET_FILE_TURN (512 * 1024)
#define NGX_RIVET_FILE_OPEN 4096

/* Bounds a loop of symbolic links. */
#define NGX_RIVET_FILE_DEPTH 4

/* Two files that share a place in the cache of ETags are read each time. */
#define NGX_RIVET_FILE_ETAGS 16381

/* Seconds. A file that is younger could change within one tick of the clock. */
#define NGX_RIVET_FILE_ETAG_AGE 2


typedef struct {
    ngx_str_t  name; /* below the listed directory; a directory's ends in "/" */
    ngx_uint_t depth;
} ngx_rivet_file_entry_t;

typedef struct {
    ngx_rivet_file_task_t task; /* must come first */

    ngx_str_t   after;
    ngx_flag_t  readonly;
    ngx_array_t entries;
    ngx_uint_t  next;
    off_t       work;
} ngx_rivet_walk_t;

/* Whatever changes a file sets its ctime, which no program can set back. */
typedef struct {
    dev_t           device;
    ino_t           inode;
    struct timespec changed;
    u_char          etag[NGX_RIVET_FILE_ETAG_LEN];
} ngx_rivet_file_etag_t;


static ngx_rivet_file_etag_t ngx_rivet_file_etags[NGX_RIVET_FILE_ETAGS];


/*
 * On tmpfs a rename moves an entry, so one that comes between two of
 * readdir()'s system calls can hide an object. One call is never interleaved:
 * use a buffer that takes the whole directory.
 */

static ngx_err_t
ngx_rivet_file_read_dir(ngx_fd_t fd, ngx_str_t *entries)
{
    size_t  size;
    ssize_t n;

    for (size = 64 * 1024; /* void */; size *= 4) {
        entries->len = 0;
        entries->data = ngx_alloc(size, ngx_cycle->log);

        if (entries->data == NULL) {
            return NGX_ENOMEM;
        }

        while (size - entries->len >= sizeof(struct dirent64)) {
            n = getdents64(fd, entries->data + entries->len,
                           size - entries->len);
            if (n <= 0) {
                return n ? ngx_errno : 0;
            }

            entries->len += n;
        }

        if (lseek(fd, 0, SEEK_SET) == -1) {
            return ngx_errno;
        }

        ngx_free(entries->data);
    }
}


static ngx_err_t
ngx_rivet_file_add_entry(ngx_rivet_walk_t *walk, ngx_rivet_file_entry_t *parent,
                         ngx_fd_t fd, struct dirent64 *found)
{
    u_char                  buf[NGX_MAX_PATH];
    ngx_str_t               name = { 0, buf };
    ngx_flag_t              is_dir = found->d_type == DT_DIR;
    ngx_file_info_t         info;
    ngx_rivet_file_entry_t *entry;

    if (ngx_strcmp(found->d_name, ".") == 0
        || ngx_strcmp(found->d_name, "..") == 0) {
        return 0;
    }

    if (ngx_strncmp(found->d_name, NGX_RIVET_FILE_TEMP,
                    sizeof(NGX_RIVET_FILE_TEMP) - 1)
        == 0)
    {
        /* an older release locks no temporary file, and uses the bare name */

        if (!walk->readonly && found->d_name[sizeof(NGX_RIVET_FILE_TEMP) - 1]) {
            ngx_rivet_file_remove_temp(fd, found->d_name);
        }

        return 0;
    }

    if (found->d_type == DT_UNKNOWN || found->d_type == DT_LNK) {
        if (fstatat(fd, found->d_name, &info, 0) == -1) {
            return 0;
        }

        is_dir = ngx_is_dir(&info);
    }

    name.len = ngx_snprintf(buf, sizeof(buf), "%V%s%s", &parent->name,
                            found->d_name, is_dir ? "/" : "")
               - buf;

    if (is_dir ? parent->depth == NGX_RIVET_FILE_DEPTH
               : ngx_rivet_store_compare(&name, &walk->after) <= 0)
    {
        return 0;
    }

    entry = ngx_array_push(&walk->entries);
    if (entry == NULL) {
        return NGX_ENOMEM;
    }

    entry->depth = parent->depth + 1;
    entry->name = ngx_rivet_text_copy(walk->task.pool, &name);

    return entry->name.data ? 0 : NGX_ENOMEM;
}


static ngx_err_t
ngx_rivet_file_enter(ngx_rivet_walk_t *walk, ngx_rivet_file_entry_t *entry,
                     u_char *path)
{
    size_t           i;
    ngx_fd_t         fd;
    ngx_err_t        err;
    ngx_str_t        entries;
    struct dirent64 *found;

    fd = open((char *) path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd == NGX_INVALID_FILE) {
        return ngx_errno == NGX_ENOTDIR ? NGX_ENOENT : ngx_errno;
    }

    err = ngx_rivet_file_read_dir(fd, &entries);

    for (i = 0; err == 0 && i < entries.len; i += found->d_reclen) {
        found = (struct dirent64 *) &entries.data[i];
        err = ngx_rivet_file_add_entry(walk, entry, fd, found);
    }

    ngx_free(entries.data);
    (void) ngx_close_file(fd);

    return err;
}


/* Sets "file->info", and an ETag that must be copied at once. */

static ngx_err_t
ngx_rivet_file_examine(ngx_rivet_op_t *op, u_char *path,
                       ngx_rivet_disk_file_t *file, ngx_str_t *etag)
{
    ngx_err_t              err;
    ngx_file_info_t       *info = &file->info;
    ngx_flag_t             seen = ngx_file_info(path, info) == 0;
    ngx_rivet_file_etag_t *known;

    known =
        &ngx_rivet_file_etags[seen ? info->st_ino % NGX_RIVET_FILE_ETAGS : 0];

    if (seen && known->inode == info->st_ino && known->device == info->st_dev
        && known->changed.tv_sec == info->st_ctim.tv_sec
        && known->changed.tv_nsec == info->st_ctim.tv_nsec)
    {
        *etag = (ngx_str_t){ sizeof(known->etag), known->etag };
        return 0;
    }

    err = ngx_rivet_file_load(op->pool, path, file, etag);

    /* it is listed all the same, and fails alone when it is read */

    if (err == NGX_EACCES && seen) {
        ngx_str_set(etag, "\"00000000000000000000000000000000\"");
        return 0;
    }

    if (err == 0
        && ngx_time() - info->st_ctim.tv_sec >= NGX_RIVET_FILE_ETAG_AGE) {
        known->device = info->st_dev;
        known->inode = info->st_ino;
        known->changed = info->st_ctim;
        ngx_memcpy(known->etag, etag->data, sizeof(known->etag));
    }

    return err;
}


static ngx_err_t
ngx_rivet_file_add(ngx_rivet_op_t *op, ngx_rivet_walk_t *walk, ngx_str_t *name,
                   u_char *path)
{
    ngx_err_t             err;
    ngx_str_t             etag;
    ngx_rivet_disk_file_t file = { 0 };
    ngx_rivet_object_t   *object;

    err = ngx_rivet_file_examine(op, path, &file, &etag);

    if (err) {
        return err;
    }

    if (file.text.len) {
        walk->work += file.text.len;
        (void) ngx_pfree(op->pool, file.text.data);
    }

    object = ngx_array_push(&op->objects);
    if (object == NULL) {
        return NGX_ENOMEM;
    }

    object->name = *name;
    object->modified = ngx_file_mtime(&file.info);
    object->size = ngx_file_size(&file.info);
    object->etag = ngx_rivet_text_copy(op->pool, &etag);

    return object->etag.data ? 0 : NGX_ENOMEM;
}


/* Takes the next entry. Returns whether it is a directory. */

static ngx_flag_t
ngx_rivet_file_next(ngx_rivet_walk_t *walk, ngx_rivet_file_entry_t *entry,
                    u_char path[NGX_MAX_PATH])
{
    u_char *last;

    *entry = ((ngx_rivet_file_entry_t *) walk->entries.elts)[walk->next++];

    last = ngx_snprintf(path, NGX_MAX_PATH - 1, "%s%V", walk->task.path,
                        &entry->name);
    *last = '\0';

    return last[-1] == '/';
}


static ngx_err_t
ngx_rivet_file_find_names(ngx_rivet_file_task_t *task)
{
    u_char                 path[NGX_MAX_PATH];
    ngx_err_t              err;
    ngx_rivet_walk_t      *walk = (ngx_rivet_walk_t *) task;
    ngx_rivet_file_entry_t entry;

    while (walk->next < walk->entries.nelts) {
        err = ngx_rivet_file_next(walk, &entry, path)
                  ? ngx_rivet_file_enter(walk, &entry, path)
                  : 0;

        /* a stray directory that is closed to us must not spoil the listing */

        if (err && err != NGX_ENOENT && (err != NGX_EACCES || !entry.depth)) {
            return err;
        }
    }

    ngx_qsort(walk->entries.elts, walk->entries.nelts, walk->entries.size,
              ngx_rivet_store_compare);

    walk->next = 0;

    return 0;
}


static ngx_err_t
ngx_rivet_file_list_next(ngx_rivet_op_t *op, ngx_rivet_walk_t *walk)
{
    u_char                 path[NGX_MAX_PATH];
    ngx_err_t              err;
    ngx_rivet_file_entry_t entry;

    walk->work += NGX_RIVET_FILE_OPEN;

    err = ngx_rivet_file_next(walk, &entry, path)
              ? 0
              : ngx_rivet_file_add(op, walk, &entry.name, path);

    return err == NGX_ENOENT ? 0 : err;
}


static void
ngx_rivet_file_walk(ngx_rivet_job_t *job)
{
    ngx_err_t         err;
    ngx_rivet_op_t   *op = &job->op;
    ngx_rivet_walk_t *walk = job->state;

    if (walk->task.err) {
        ngx_rivet_file_fail(job, walk->task.err);
        return;
    }

    job->progress = ngx_current_msec;

    for (walk->work = 0; walk->next < walk->entries.nelts; /* void */) {
        if (walk->work > NGX_RIVET_FILE_TURN) {
            ngx_rivet_job_later(job, ngx_rivet_file_walk, 0);
            return;
        }

        err = ngx_rivet_file_list_next(op, walk);

        if (err) {
            ngx_rivet_file_fail(job, err);
            return;
        }

        if (op->objects.nelts > op->limit) {
            op->objects.nelts = op->limit;
            ngx_rivet_job_finish(job, NGX_RIVET_STORE_TOO_LARGE, NULL);
            return;
        }
    }

    ngx_rivet_file_absent(job, NGX_RIVET_STORE_OK);
}


void
ngx_rivet_file_list(ngx_rivet_job_t *job)
{
    ngx_rivet_walk_t       *walk;
    ngx_rivet_file_entry_t *top;

    walk = ngx_rivet_file_task_create(job, sizeof(ngx_rivet_walk_t));

    if (walk) {
        walk->after = ngx_rivet_text_copy(walk->task.pool, &job->op.after);
    }

    if (walk == NULL || walk->after.data == NULL
        || ngx_array_init(&walk->entries, walk->task.pool, 16,
                          sizeof(ngx_rivet_file_entry_t))
               != NGX_OK
        || (top = ngx_array_push(&walk->entries)) == NULL)
    {
        ngx_rivet_job_no_memory(job);
        return;
    }

    ngx_str_set(&top->name, "");
    top->depth = 0;

    walk->readonly = job->op.store->readonly;
    walk->task.work = ngx_rivet_file_find_names;
    walk->task.done = ngx_rivet_file_walk;

    ngx_rivet_file_task_run(job);
}
