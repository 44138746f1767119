/*
 * Preloaded into nginx. While its directory has a file "stall", each flush
 * makes a file "stalled" and waits.
 */

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>


static int
flush(long call, int fd)
{
    while (access("stall", F_OK) == 0) {
        (void) close(creat("stalled", 0600));
        (void) usleep(10000);
    }

    return (int) syscall(call, fd);
}


int
fsync(int fd)
{
    return flush(SYS_fsync, fd);
}


int
fdatasync(int fildes)
{
    return flush(SYS_fdatasync, fildes);
}
