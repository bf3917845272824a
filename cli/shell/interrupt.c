#include "cli/shell/interrupt.h"

#include <glib.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

enum { PATIENCE_NS = 300 * 1000 * 1000, EXIT_INTERRUPTED = 128 + SIGINT };

struct tess_interrupt {
    pthread_t listener;
    sigset_t signals;
    struct termios terminal; /* As it was found. */
    atomic_bool raised, stopping;
    pthread_mutex_t mutex; /* Guards the rest, so that work is not freed while being cancelled. */
    tess_work_fn cancel;
    void *work;
};

/* The history needs no saving: each line was written as it was entered. */
static void leave_now(const tess_interrupt *interrupt) {
    tcsetattr(STDIN_FILENO, TCSANOW, &interrupt->terminal);
    dprintf(STDERR_FILENO, "\nLeaving; the command may still take effect\n");
    _exit(EXIT_INTERRUPTED);
}

/* Offers the way out if the last interrupt has not soon had its effect. */
static void await_signal(tess_interrupt *interrupt) {
    if (interrupt->raised) {
        if (sigtimedwait(&interrupt->signals, NULL, &(struct timespec){0, PATIENCE_NS}) > 0) return;
        if (interrupt->raised)
            dprintf(STDERR_FILENO, "\nStill waiting; press Ctrl-C again to leave the shell\n");
    }
    int number;
    TESS_ASSERT(sigwait(&interrupt->signals, &number) == 0);
}

static void listen_for_signals(void *arg) {
    tess_interrupt *interrupt = arg;
    for (await_signal(interrupt); !interrupt->stopping; await_signal(interrupt)) {
        if (interrupt->raised) leave_now(interrupt);
        pthread_mutex_lock(&interrupt->mutex);
        interrupt->raised = true;
        if (interrupt->cancel) interrupt->cancel(interrupt->work);
        pthread_mutex_unlock(&interrupt->mutex);
    }
}

tess_interrupt *tess_interrupt_start(void) {
    tess_interrupt *interrupt = g_new0(tess_interrupt, 1);
    pthread_mutex_init(&interrupt->mutex, NULL);
    tcgetattr(STDIN_FILENO, &interrupt->terminal);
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
