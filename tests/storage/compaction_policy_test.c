#include <math.h>
#include <stdlib.h>

#include "storage/compaction.h"
#include "support/test.h"

#define CASES_PATH TESTS_DIR "/storage/compaction_policy.txt"

enum { FILES_MAX = 400 };

static char *pick(const char *list) {
    g_auto(GStrv) words = g_strsplit(list, ",", 0);
    uint64_t sizes[FILES_MAX];
    size_t n = g_strv_length(words);
    for (size_t i = 0; i < n; i++) sizes[i] = (uint64_t)(g_ascii_strtod(words[i], NULL) * TESS_MIB);
    tess_run run = tess_pick_compaction(sizes, n);
    if (run.count == 0) return g_strdup("wait");
    GString *answer = g_string_new("merge");
    for (size_t i = 0; i < run.count; i++)
        g_string_append_printf(answer, "%c%s", i ? ',' : ' ', words[run.first + i]);
    return g_string_free(answer, false);
}

/* Merges until the policy says to wait, and returns the bytes written. */
static uint64_t settle(uint64_t *sizes, size_t *n) {
    uint64_t written = 0;
    for (tess_run run; (run = tess_pick_compaction(sizes, *n)).count;) {
        size_t end = run.first + run.count;
        assert_true(run.count >= 2 && end <= *n);
        for (size_t i = run.first + 1; i < end; i++) sizes[run.first] += sizes[i];
        written += sizes[run.first];
        memmove(sizes + run.first + 1, sizes + end, (*n - end) * sizeof *sizes);
        *n -= run.count - 1;
    }
    return written;
}

static char *flush_steadily(uint64_t flushes) {
    uint64_t sizes[FILES_MAX], written = 0, flush_bytes = 16 * TESS_MIB;
    size_t n = 0, most = 0;
    for (uint64_t i = 0; i < flushes; i++) {
        sizes[n++] = flush_bytes;
        written += settle(sizes, &n);
        most = MAX(most, n);
    }
    return g_strdup_printf("%.1f rewrites, %zu files",
                           (double)written / (double)(flushes * flush_bytes), most);
}

static char *answer(const char *question) {
    const char *operand = strchr(question, ' ') + 1;
    if (g_str_has_prefix(question, "pick ")) return pick(operand);
    assert_true(g_str_has_prefix(question, "flushes "));
    return flush_steadily(g_ascii_strtoull(operand, NULL, 10));
}

static void the_policy_gives_the_recorded_answers(void **state) {
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents(CASES_PATH, &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
    size_t cases = 0, mismatches = 0;
    for (size_t i = 1; lines[i]; i++) {
        if (!g_str_has_prefix(lines[i], "=>")) continue;
        g_autofree char *found = answer(lines[i - 1]), *recorded = lines[i];
        lines[i] = g_strconcat("=> ", found, NULL);
        cases++;
        if (g_str_equal(lines[i], recorded)) continue;
        print_error("%s:%zu: got \"%s\"\n", CASES_PATH, i + 1, found);
        mismatches++;
    }
    g_autofree char *rewritten = g_strjoinv("\n", lines);
    if (getenv("TESSERA_REWRITE"))
        assert_true(g_file_set_contents(CASES_PATH, rewritten, -1, NULL));
    assert_true(cases > 0);
    assert_int_equal(mismatches, 0);
}

static void any_files_settle_well_below_the_limit(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed(1));
    for (int trial = 0; trial < 200; trial++) {
        uint64_t sizes[FILES_MAX];
        size_t n = g_rand_int_range(random, 0, trial % 50 ? 40 : FILES_MAX);
        for (size_t i = 0; i < n; i++)
            sizes[i] = (uint64_t)exp2(g_rand_double_range(random, 0, 40));
        settle(sizes, &n);
        assert_true(n < TESS_FILES_PER_FAMILY_MAX * 2 / 3);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_policy_gives_the_recorded_answers),
        cmocka_unit_test(any_files_settle_well_below_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
