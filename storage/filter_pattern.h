/* RE2 for C: patterns over single bytes, matched in linear time and bounded memory.
 * Threads: any number may match at once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tess_pattern tess_pattern;

/* The pattern must match a whole subject; with `search`, any part of one, and `.` then matches a
 * newline too. On failure gives NULL, and a reason in *problem, which the caller frees with g_free
 * and which may quote the pattern's raw bytes. */
tess_pattern *tess_pattern_new(const void *text, size_t len, bool search, size_t max_bytes,
                               char **problem);
void tess_pattern_free(tess_pattern *pattern); /* Accepts NULL. */
bool tess_pattern_matches(const tess_pattern *pattern, const void *subject, size_t len);

#ifdef __cplusplus
}
#endif
