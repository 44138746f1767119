#include "core/disk.h"


static ngx_err_t
ngx_rivet_disk_load(ngx_pool_t *pool, ngx_fd_t fd, size_t limit,
                    ngx_rivet_disk_file_t *file)
{
    size_t     size;
    ssize_t    n;
    ngx_str_t *text = &file->text;

    if (ngx_fd_info(fd, &file->info) == NGX_FILE_ERROR) {
        return ngx_errno;
    }

    if (!ngx_is_file(&file->info)) {
        return NGX_EISDIR;
    }

    if (ngx_file_size(&file->info) > (off_t) limit) {
        return EFBIG;
    }

    size = (size_t) ngx_file_size(&file->info);

    text->data = ngx_pnalloc(pool, size + 1);
    if (text->data == NULL) {
        return NGX_ENOMEM;
    }

    for (n = 1; n && text->len < size; text->len += n) {
        n = ngx_read_fd(fd, text->data + text->len, size - text->len);

        if (n == -1) {
            return ngx_errno;
        }
    }

    text->data[text->len] = '\0';

    return 0;
}


ngx_err_t
ngx_rivet_disk_read(ngx_pool_t *pool, u_char *path, int flags, size_t limit,
                    ngx_rivet_disk_file_t *file)
{
    ngx_fd_t  fd;
    ngx_err_t err;

    ngx_str_null(&file->text);

    /* to open a FIFO would wait for a writer */

    fd = ngx_open_file(path, NGX_FILE_RDONLY | NGX_FILE_NONBLOCK | flags,
                       NGX_FILE_OPEN, 0);
    if (fd == NGX_INVALID_FILE) {
        return ngx_errno;
    }

    err = ngx_rivet_disk_load(pool, fd, limit, file);

    (void) ngx_close_file(fd);

    return err;
}
