#include "cli/shell/interrupt.h"

#include <glib.h>
#include <signal.h>
#include <stdatomic.h>

struct tess_interrupt {
    pthread_t listener;
    sigset_t signals;
    atomic_bool raised, stopping;
    pthread_mutex_t mutex; /* Guards the rest, so that work is not freed while being cancelled. */
    tess_work_fn cancel;
    void *work;
};

static void listen_for_signals(void *arg) {
    tess_interrupt *interrupt = arg;
    int number;
    while (sigwait(&interrupt->signals, &number) == 0 && !interrupt->stopping) {
        pthread_mutex_lock(&interrupt->mutex);
        interrupt->raised = true;
        if (interrupt->cancel) interrupt->cancel(interrupt->work);
        pthread_mutex_unlock(&interrupt->mutex);
    }
}

tess_interrupt *tess_interrupt_start(void) {
    tess_interrupt *interrupt = g_new0(tess_interrupt, 1);
    pthread_mutex_init(&interrupt->mutex, NULL);
    sigemptyset(&interrupt->signals);
    sigaddset(&interrupt->signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupt->signals, NULL);
    interrupt->listener = tess_thread_start("interrupts", listen_for_signals, interrupt);
    return interrupt;
}

void tess_interrupt_stop(tess_interrupt *interrupt) {
    if (!interrupt) return;
    interrupt->stopping = true;
    pthread_kill(interrupt->listener, SIGINT);
    tess_thread_join(interrupt->listener);
    pthread_mutex_destroy(&interrupt->mutex);
    g_free(interrupt);
}

void tess_interrupt_clear(tess_interrupt *interrupt) {
    if (interrupt) interrupt->raised = false;
}

bool tess_interrupt_raised(const tess_interrupt *interrupt) {
    return interrupt && interrupt->raised;
}

void tess_interrupt_watch(tess_interrupt *interrupt, tess_work_fn cancel, void *work) {
    if (!interrupt) return;
    pthread_mutex_lock(&interrupt->mutex);
    interrupt->cancel = cancel;
    interrupt->work = work;
    if (cancel && interrupt->raised) cancel(work);
    pthread_mutex_unlock(&interrupt->mutex);
}
