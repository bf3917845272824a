#include "support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

void check_status(tess_status status, tess_code code, const char *text, const char *file,
                  int line) {
    bool matches = status.code == code && (!text || (status.msg && strstr(status.msg, text)));
    if (!matches)
        print_error("expected code %d (%s), got %d (%s)\n", code, text ? text : "", status.code,
                    status.msg ? status.msg : "");
    tess_status_free(status);
    if (!matches) _fail(file, line);
}

void check_slice(tess_slice actual, tess_slice expected, const char *file, int line) {
    if (tess_equal(actual, expected)) return;
    print_error("expected \"%s\", got \"%s\"\n", tess_escaped(expected), tess_escaped(actual));
    _fail(file, line);
}

uint32_t test_seed(uint32_t usual) {
    const char *chosen = getenv("TESSERA_SEED");
    uint32_t seed = chosen ? (uint32_t)strtoul(chosen, NULL, 10) : usual;
    print_message("TESSERA_SEED=%u\n", seed);
    return seed;
}

char *test_dir_new(void) {
    char *path = g_dir_make_tmp("tessera-test-XXXXXX", NULL);
    assert_non_null(path);
    return path;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk) {
    return remove(path);
}

void test_dir_remove(char *path) {
    assert_int_equal(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
    g_free(path);
}
