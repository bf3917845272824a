/* The result of anything that can fail. Callers branch on the code; people read the message.
 * Bad bytes from a disk or a peer give a status, while a broken invariant of our own aborts. */
#pragma once

#include <stdbool.h>

#define TESS_CHECKED __attribute__((warn_unused_result))
#define TESS_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The numbers are gRPC's, so a code crosses the wire unchanged. */
typedef enum {
    TESS_OK = 0,
    TESS_CANCELLED = 1,
    TESS_UNKNOWN = 2, /* A write may or may not have been applied. */
    TESS_INVALID = 3,
    TESS_TIMEOUT = 4,
    TESS_NOT_FOUND = 5,
    TESS_EXISTS = 6,
    TESS_DENIED = 7,
    TESS_EXHAUSTED = 8,
    TESS_PRECONDITION = 9,
    TESS_FENCED = 10, /* The caller's epoch has ended. */
    TESS_MOVED = 11,  /* The region is not here; nothing was applied. */
    TESS_UNIMPLEMENTED = 12,
    TESS_IO = 13,
    TESS_UNAVAILABLE = 14, /* Worth trying again. */
    TESS_CORRUPT = 15,
    TESS_UNAUTHENTICATED = 16,
    TESS_WOULD_BLOCK = 17, /* Repeat on a thread that may wait. Never leaves the process. */
} tess_code;

typedef struct {
    tess_code code;
    char *msg; /* Owned. NULL exactly when the code is TESS_OK. */
} tess_status;

#define TESS_SUCCESS ((tess_status){TESS_OK, (char *)0})

/* Stores the outcome of `call` in `st`, and jumps to the label `done` if it failed. */
#define TESS_TRY(st, call)                                                                         \
    do {                                                                                           \
        (st) = (call);                                                                             \
        if ((st).code != TESS_OK) goto done;                                                       \
    } while (0)

/* Stays on in every build. */
#define TESS_ASSERT(condition)                                                                     \
    (__builtin_expect(!(condition), 0) ? tess_assert_failed(__FILE__, __LINE__, #condition)        \
                                       : (void)0)
_Noreturn void tess_assert_failed(const char *file, int line, const char *condition);

char *tess_format(const char *fmt, ...) TESS_PRINTF(1); /* The caller frees it with g_free. */

/* A failure with a printf-style message. A macro, so that static analysis sees the code. */
#define tess_error(code, ...) ((tess_status){(code), tess_format(__VA_ARGS__)})

/* "<context>: <strerror>", with the code that best matches the errno value `error`. */
TESS_CHECKED tess_status tess_errno(int error, const char *fmt, ...) TESS_PRINTF(2);
TESS_CHECKED tess_status tess_status_copy(tess_status status);

/* These consume the statuses they are given, and pass success through without allocating. */
TESS_CHECKED tess_status tess_wrap(tess_status cause, const char *fmt, ...) TESS_PRINTF(2);
TESS_CHECKED tess_status tess_first_error(tess_status earlier, tess_status later);
void tess_status_free(tess_status status);

static inline bool tess_ok(tess_status status) {
    return status.code == TESS_OK;
}
