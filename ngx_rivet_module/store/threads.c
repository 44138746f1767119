#include "store/threads.h"

#include <dlfcn.h>
#include <pthread.h>


/* nginx closes its modules before it exits, while a thread may be in this one.
 */

static void
ngx_rivet_thread_keep_module(void)
{
    static void *module;

    Dl_info info;

    if (module == NULL && dladdr(&module, &info)) {
        module = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    }
}


ngx_err_t
ngx_rivet_thread_start(void *(*run)(void *data), void *data)
{
    sigset_t  all, old;
    ngx_err_t err;
    pthread_t thread;

    ngx_rivet_thread_keep_module();

    /* signals are for the event loop, and a thread inherits the mask */

    (void) sigfillset(&all);
    (void) pthread_sigmask(SIG_SETMASK, &all, &old);

    err = pthread_create(&thread, NULL, run, data);

    (void) pthread_sigmask(SIG_SETMASK, &old, NULL);

    if (err == 0) {
        (void) pthread_detach(thread);
    }

    return err;
}
