/* What a thread has put off until it is uncorked. */
#include "rpc/rpc.h"

enum { DEFERRED_MAX = 64 };

typedef struct {
    tess_work_fn fn;
    void *arg;
} deferred_call;

static _Thread_local struct {
    size_t depth, count;
    deferred_call calls[DEFERRED_MAX];
} cork;

void tess_rpc_cork(void) {
    cork.depth++;
}

bool tess_rpc_is_corked(void) {
    return cork.depth > 0;
}

void tess_rpc_uncork(void) {
    /* Still corked while these run, so that what they send in turn is gathered as well. */
    while (cork.depth == 1 && cork.count) {
        deferred_call call = cork.calls[0];
        memmove(cork.calls, cork.calls + 1, --cork.count * sizeof call);
        call.fn(call.arg);
    }
    cork.depth--;
}

bool tess_rpc_defer(tess_work_fn fn, void *arg) {
    for (size_t i = 0; i < cork.count; i++)
        if (cork.calls[i].arg == arg && cork.calls[i].fn == fn) return false;
    if (cork.depth && cork.count < DEFERRED_MAX)
        cork.calls[cork.count++] = (deferred_call){fn, arg};
    else
        fn(arg);
    return true;
}
