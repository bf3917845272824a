/* Turns Ctrl-C into the end of a scan rather than of the process. A thread waits for SIGINT, which
 * every other thread has blocked; so start it before any other thread. A second Ctrl-C
 * before the first is cleared ends the process, since not all work can be cancelled.
 * The rest is called from the starting thread, and accepts NULL, which is never interrupted. */
#pragma once

#include "base/thread.h"

typedef struct tess_interrupt tess_interrupt;

tess_interrupt *tess_interrupt_start(void);
void tess_interrupt_stop(tess_interrupt *interrupt); /* Frees it. */

void tess_interrupt_clear(tess_interrupt *interrupt);
bool tess_interrupt_raised(const tess_interrupt *interrupt); /* Since it was last cleared. */
/* Has cancel(work) called, on any thread, once raised. Watch NULL before freeing `work`. */
void tess_interrupt_watch(tess_interrupt *interrupt, tess_work_fn cancel, void *work);
