/*
 * A saved table may be loaded once. Were it loaded again after a crash, the
 * same numbers would go to other purges, and old responses would come back.
 */

#include "core/disk.h"
#include "core/timer.h"
#include "purge/purge.h"
#include "purge/state.h"


static ngx_int_t
ngx_rivet_state_failed(ngx_log_t *log, const char *call, u_char *name)
{
    ngx_log_error(NGX_LOG_ERR, log, ngx_errno, "%s \"%s\" failed", call, name);

    return NGX_ERROR;
}


/* So that a removed file stays removed if the power fails. */
static ngx_int_t
ngx_rivet_state_sync_directory(ngx_pool_t *pool, ngx_str_t *name)
{
    ngx_fd_t  fd;
    ngx_int_t rc;
    ngx_str_t dir = *name;

    while (dir.len && dir.data[dir.len - 1] != '/') {
        dir.len--;
    }

    dir = ngx_rivet_text_format(pool, "%V.", &dir);
    if (dir.data == NULL) {
        return NGX_ERROR;
    }

    fd = ngx_open_file(dir.data, NGX_FILE_RDONLY, NGX_FILE_OPEN, 0);
    if (fd == NGX_INVALID_FILE) {
        return ngx_rivet_state_failed(pool->log, ngx_open_file_n, dir.data);
    }

    rc = fsync(fd) == 0
             ? NGX_OK
             : ngx_rivet_state_failed(pool->log, "fsync()", dir.data);

    (void) ngx_close_file(fd);

    return rc;
}


static const char *
ngx_rivet_state_restore(ngx_rivet_purge_t *purge, ngx_pool_t *pool,
                        ngx_str_t *bytes)
{
    u_char               store[NGX_RIVET_DIGEST_LEN];
    uint64_t             age;
    const char          *fault;
    ngx_rivet_state_t    state;
    ngx_rivet_history_t *history = purge->zone.block;

    fault = ngx_rivet_state_parse(pool, bytes, &state);
    if (fault) {
        return fault;
    }

    if (ngx_rivet_digest(store, ngx_rivet_store_identity(purge->store), 1)
            != NGX_OK
        || ngx_memcmp(store, state.store, NGX_RIVET_DIGEST_LEN) != 0)
    {
        return "it was written for another store";
    }

    if (state.polled > ngx_rivet_wall_clock()) {
        return "it was written in the future";
    }

    age = ngx_rivet_wall_clock() - state.polled;

    if (age > NGX_MAX_INT32_VALUE
        || ngx_rivet_bus_restore(purge->bus, state.positions, (ngx_msec_t) age)
               != NGX_OK)
    {
        return "it is too old";
    }

    ngx_rivet_state_fill(&state, &history->hard);
    history->soft.epoch = history->hard.epoch;

    return NULL;
}


static const char *
ngx_rivet_state_open(ngx_rivet_purge_t *purge, ngx_pool_t *pool,
                     ngx_str_t *name)
{
    ngx_err_t             err;
    ngx_rivet_disk_file_t file;

    /* a link's target would outlive the removal */

    err = ngx_rivet_disk_read(pool, name->data, O_NOFOLLOW, NGX_RIVET_STATE_MAX,
                              &file);

    if (err == NGX_ENOENT) {
        if (ngx_rivet_state_sync_directory(pool, name) != NGX_OK) {
            return "its directory cannot be opened";
        }

        ngx_log_error(NGX_LOG_NOTICE, pool->log, 0,
                      "the cache starts cold: there is no state file \"%V\"",
                      name);
        return NULL;
    }

    if (err == NGX_EISDIR) {
        return "it is not a regular file";
    }

    if (err && err != EFBIG) {
        ngx_log_error(NGX_LOG_ERR, pool->log, err, "cannot read \"%V\"", name);
        return "it cannot be opened";
    }

    if (ngx_delete_file(name->data) == NGX_FILE_ERROR) {
        (void) ngx_rivet_state_failed(pool->log, ngx_delete_file_n, name->data);
        return "it cannot be removed";
    }

    if (ngx_rivet_state_sync_directory(pool, name) != NGX_OK) {
        return "its removal may not last";
    }

    return err ? "it is too large"
               : ngx_rivet_state_restore(purge, pool, &file.text);
}


void
ngx_rivet_purge_load(ngx_rivet_purge_t *purge, ngx_str_t *name, ngx_log_t *log)
{
    const char *fault = "memory ran out";
    ngx_pool_t *pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, log);

    if (pool) {
        fault = ngx_rivet_state_open(purge, pool, name);
        ngx_destroy_pool(pool);
    }

    if (fault) {
        ngx_log_error(NGX_LOG_WARN, log, 0,
                      "the cache starts cold: state file \"%V\" is not used, "
                      "as %s",
                      name, fault);
    }
}


/* The checksum tells a file that was not written to its end. */
static ngx_int_t
ngx_rivet_state_write(ngx_str_t *name, ngx_str_t *bytes, ngx_log_t *log)
{
    ssize_t    n;
    ngx_file_t file = { .name = *name, .log = log };

    (void) ngx_delete_file(name->data);

    file.fd = ngx_open_file(name->data, NGX_FILE_WRONLY, O_CREAT | O_EXCL,
                            NGX_FILE_OWNER_ACCESS);

    if (file.fd == NGX_INVALID_FILE) {
        return ngx_rivet_state_failed(log, ngx_open_file_n, name->data);
    }

    n = ngx_write_file(&file, bytes->data, bytes->len, 0);

    (void) ngx_close_file(file.fd);

    return n == NGX_ERROR ? NGX_ERROR : NGX_OK;
}


static ngx_int_t
ngx_rivet_state_gather(ngx_rivet_purge_t *purge, ngx_pool_t *pool,
                       ngx_str_t *bytes)
{
    ngx_rivet_state_t    state;
    ngx_rivet_history_t *history = purge->zone.block;

    state.polled = ngx_rivet_wall_clock() - ngx_rivet_bus_poll_age(purge->bus);
    state.positions = ngx_rivet_bus_positions(purge->bus, pool);

    if (state.positions == NULL
        || ngx_rivet_digest(state.store, ngx_rivet_store_identity(purge->store),
                            1)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    /* the file has one table, so soft purges come back as hard ones */
    ngx_rivet_table_merge(&history->hard, &history->soft);

    return ngx_rivet_state_print(pool, &state, &history->hard, bytes);
}


void
ngx_rivet_purge_save(ngx_rivet_purge_t *purge, ngx_str_t *name, ngx_log_t *log)
{
    ngx_str_t   bytes;
    ngx_pool_t *pool;

    if (!ngx_rivet_bus_is_ready(purge->bus)) {
        return;
    }

    pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, log);
    if (pool == NULL) {
        return;
    }

    if (ngx_rivet_state_gather(purge, pool, &bytes) != NGX_OK
        || ngx_rivet_state_write(name, &bytes, log) != NGX_OK)
    {
        ngx_log_error(NGX_LOG_WARN, log, 0,
                      "the cache will start cold: state file \"%V\" "
                      "was not written",
                      name);
    }

    ngx_destroy_pool(pool);
}
