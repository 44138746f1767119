/*
 * The ETags of files that have not changed, so that a listing need not read
 * them. Whatever changes a file sets its ctime, which no program can set back.
 */

#include "store/file/file.h"


/* Two files that share a place are read each time. */
#define NGX_RIVET_MEMO_PLACES 16381

/* Seconds. A file that is younger could change within one tick of the clock. */
#define NGX_RIVET_MEMO_AGE 2


typedef struct {
    dev_t           device;
    ino_t           inode;
    struct timespec changed;
    u_char          etag[NGX_RIVET_FILE_ETAG_LEN];
} ngx_rivet_memo_t;


static ngx_rivet_memo_t ngx_rivet_memos[NGX_RIVET_MEMO_PLACES];


#define ngx_rivet_memo_of(info)                                                \
    (&ngx_rivet_memos[(info)->st_ino % NGX_RIVET_MEMO_PLACES])


ngx_flag_t
ngx_rivet_file_recall(ngx_rivet_file_t *file)
{
    ngx_file_info_t  *info = &file->info;
    ngx_rivet_memo_t *memo = ngx_rivet_memo_of(info);

    if (memo->inode != info->st_ino || memo->device != info->st_dev
        || memo->changed.tv_sec != info->st_ctim.tv_sec
        || memo->changed.tv_nsec != info->st_ctim.tv_nsec)
    {
        return 0;
    }

    ngx_memcpy(file->etag, memo->etag, sizeof(file->etag));

    return 1;
}


void
ngx_rivet_file_remember(ngx_rivet_file_t *file)
{
    ngx_file_info_t  *info = &file->info;
    ngx_rivet_memo_t *memo = ngx_rivet_memo_of(info);

    if (ngx_time() - info->st_ctim.tv_sec < NGX_RIVET_MEMO_AGE) {
        return;
    }

    memo->device = info->st_dev;
    memo->inode = info->st_ino;
    memo->changed = info->st_ctim;

    ngx_memcpy(memo->etag, file->etag, sizeof(memo->etag));
}
