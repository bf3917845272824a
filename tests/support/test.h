/* cmocka, and assertions on Tessera's own types. */
#pragma once

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/base.h"
#include "base/clock.h"

/* Both consume the status. `text` must occur in its message. */
#define assert_ok(call) check_status((call), TESS_OK, NULL, __FILE__, __LINE__)
#define assert_fails(call, code, text) check_status((call), (code), (text), __FILE__, __LINE__)
#define assert_slice(actual, expected) check_slice((actual), tess_str(expected), __FILE__, __LINE__)

#define assert_eventually(condition)                                                               \
    for (int64_t give_up_ms = tess_now_ms() + 30000; !(condition); tess_sleep_ms(2))               \
        if (tess_now_ms() > give_up_ms) fail_msg("still false: %s", #condition)

void check_status(tess_status status, tess_code code, const char *text, const char *file, int line);
void check_slice(tess_slice actual, tess_slice expected, const char *file, int line);

/* Prints and returns the seed: TESSERA_SEED if that is set, else `usual`. */
uint32_t test_seed(uint32_t usual);
char *test_dir_new(void);
void test_dir_remove(char *path); /* With all that it holds; frees `path`. */
