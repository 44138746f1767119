#include "store/file/file.h"
#include "core/digest.h"
#include "core/text.h"
#include "store/file/thread.h"


/* More than any caller reads. A larger file's ETag follows its metadata. */
#define NGX_RIVET_FILE_MAX ((size_t) 16 * 1024 * 1024)

#define NGX_RIVET_FILE_ROOT_MAX 512


ngx_err_t
ngx_rivet_file_etag(ngx_pool_t *pool, const ngx_str_t *text, ngx_str_t *etag)
{
    u_char digest[NGX_RIVET_DIGEST_LEN];

    if (ngx_rivet_digest(digest, text, 1) != NGX_OK) {
        return NGX_ENOMEM;
    }

    *etag = ngx_rivet_text_format(pool, "\"%*xs\"",
                                  (NGX_RIVET_FILE_ETAG_LEN - 2) / 2, digest);

    return etag->data ? 0 : NGX_ENOMEM;
}


ngx_err_t
ngx_rivet_file_load(ngx_pool_t *pool, u_char *path, ngx_rivet_disk_file_t *file,
                    ngx_str_t *etag)
{
    u_char    facts[3 * NGX_INT64_LEN + 3];
    ngx_err_t err;
    ngx_str_t text = { 0, facts };

    err = ngx_rivet_disk_read(pool, path, 0, NGX_RIVET_FILE_MAX, file);

    if (err == EFBIG) {
        text.len =
            ngx_sprintf(facts, "%uL %O %T",
                        (uint64_t) ngx_file_uniq(&file->info),
                        ngx_file_size(&file->info), ngx_file_mtime(&file->info))
            - facts;

    } else if (err) {
        return err == NGX_EISDIR || err == NGX_ENOTDIR ? NGX_ENOENT : err;
    }

    return ngx_rivet_file_etag(pool, err ? &text : &file->text, etag);
}


static void
ngx_rivet_file_end(ngx_rivet_job_t *job, ngx_rivet_store_result_e result,
                   const char *what, ngx_err_t err)
{
    ngx_rivet_op_t *op = &job->op;

    op->reason = ngx_rivet_text_format(op->pool, "%s: %s", what, strerror(err));
    job->detail = op->store->identity;

    ngx_rivet_job_finish(job, result, NULL);
}


void
ngx_rivet_file_fail(ngx_rivet_job_t *job, ngx_err_t err)
{
    ngx_rivet_file_end(job,
                       err == NGX_EACCES || err == NGX_EPERM || err == EROFS
                           ? NGX_RIVET_STORE_DENIED
                           : NGX_RIVET_STORE_FAILED,
                       "the store's disk failed", err);
}


void
ngx_rivet_file_absent(ngx_rivet_job_t *job, ngx_rivet_store_result_e result)
{
    ngx_str_t *root = job->op.store->data;

    /* it ends in "/", so only a directory will do */

    if (access((char *) root->data, X_OK) == -1) {
        ngx_rivet_file_end(job, NGX_RIVET_STORE_DENIED,
                           "the store's directory cannot be used", ngx_errno);
        return;
    }

    ngx_rivet_job_finish(job, result, NULL);
}


static void
ngx_rivet_file_get(ngx_rivet_job_t *job)
{
    ngx_err_t             err;
    ngx_rivet_op_t       *op = &job->op;
    ngx_rivet_disk_file_t file;

    err = ngx_rivet_file_load(op->pool, job->state, &file, &op->etag);

    if (err == NGX_ENOENT) {
        ngx_rivet_file_absent(job, NGX_RIVET_STORE_MISSING);
        return;
    }

    if (err) {
        ngx_rivet_file_fail(job, err);
        return;
    }

    op->modified = ngx_file_mtime(&file.info);

    if (file.text.data == NULL || file.text.len > op->limit) {
        ngx_rivet_job_finish(job, NGX_RIVET_STORE_TOO_LARGE, NULL);
        return;
    }

    op->body = file.text;

    ngx_rivet_job_finish(job, NGX_RIVET_STORE_OK, NULL);
}


static void
ngx_rivet_file_run(ngx_rivet_job_t *job)
{
    static const ngx_rivet_job_pt methods[] = { ngx_rivet_file_get,
                                                ngx_rivet_file_write,
                                                ngx_rivet_file_write,
                                                ngx_rivet_file_list };

    ngx_rivet_op_t *op = &job->op;

    job->state =
        ngx_rivet_text_format(op->pool, "%V%V", op->store->data, &op->key).data;

    if (job->state == NULL) {
        ngx_rivet_job_no_memory(job);
        return;
    }

    job->in_flight = 1;
    op->date = ngx_time();

    methods[op->method](job);
}


ngx_int_t
ngx_rivet_file_configure(ngx_conf_t *cf, ngx_rivet_store_t *store,
                         ngx_str_t *dir)
{
    ngx_str_t *root;

    while (dir->len && dir->data[dir->len - 1] == '/') {
        dir->len--;
    }

    if (dir->len == 0 || dir->data[0] != '/'
        || dir->len > NGX_RIVET_FILE_ROOT_MAX) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid directory \"%V\", expected file:///DIR, "
                           "a full path of at most %d bytes",
                           dir, NGX_RIVET_FILE_ROOT_MAX);
        return NGX_ERROR;
    }

    store->identity = ngx_rivet_text_format(cf->pool, "file://%V/", dir);
    root = ngx_palloc(cf->pool, sizeof(ngx_str_t));

    if (store->identity.data == NULL || root == NULL) {
        return NGX_ERROR;
    }

    (void) ngx_rivet_text_after(&store->identity, "file://", root);

    store->backend.start = ngx_rivet_file_threads_start;
    store->backend.stop = ngx_rivet_file_threads_stop;
    store->backend.run = ngx_rivet_file_run;
    store->data = root;

    return NGX_OK;
}
