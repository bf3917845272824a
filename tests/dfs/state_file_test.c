#include "dfs/state_file.h"
#include "support/test.h"
#include "support/test_disk.h"

typedef struct {
    char *dir, *path;
    tess_disk *disk;
    tess_state_file file;
} fixture;

static int set_up(void **state) {
    fixture *f = *state = g_new(fixture, 1);
    f->dir = test_dir_new();
    f->path = g_build_filename(f->dir, "state", NULL);
    f->disk = test_disk_new();
    f->file = (tess_state_file){.disk = f->disk, .path = f->path};
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    test_disk_free(f->disk);
    test_dir_remove(f->dir);
    g_free(f->path);
    g_free(f);
    return 0;
}

static tess_status save(fixture *f, size_t len) {
    g_autofree char *text = g_strnfill(len, 'x');
    return tess_state_file_save(&f->file, tess_str(text));
}

static size_t length_after_power_cut(fixture *f) {
    test_disk_power_cut(f->disk);
    test_disk_power_on(f->disk);
    tess_buf contents = {0};
    assert_ok(tess_state_file_load(&f->file, &contents));
    size_t len = contents.len;
    tess_buf_free(&contents);
    return len;
}

static void spoil(fixture *f, uint64_t offset) {
    tess_file *file = NULL;
    assert_ok(f->disk->open(f->disk, f->path, TESS_OPEN_WRITE, &file));
    assert_ok(file->write(file, offset, tess_str("?")));
    assert_ok(file->sync(file));
    tess_file_close(file);
}

static void a_full_disk_stops_only_what_outgrows_the_file(void **state) {
    fixture *f = *state;
    assert_ok(save(f, 10));
    test_disk_set_full(f->disk, true);
    assert_ok(save(f, 4000));
    assert_fails(save(f, 5000), TESS_EXHAUSTED, NULL);
    assert_int_equal(length_after_power_cut(f), 4000);
    test_disk_set_full(f->disk, false);
    assert_ok(save(f, 5000));
    assert_int_equal(length_after_power_cut(f), 5000);
}

static void a_save_that_fails_at_any_call_leaves_the_old_or_the_new(void **state) {
    fixture *f = *state;
    for (size_t len = 20; len <= 20000; len *= 1000) { /* In place, and then by enlarging. */
        bool struck = true;
        for (uint64_t call = 0; struck; call++) {
            tess_status_free(f->disk->remove(f->disk, f->path));
            assert_ok(save(f, 10));
            test_disk_inject(f->disk, (test_fault){TEST_DISK_ANY, .skip = call, .lasting = true});
            tess_status st = save(f, len);
            struck = test_disk_strikes(f->disk) > 0;
            size_t found = length_after_power_cut(f);
            assert_true(found == len || (found == 10 && !tess_ok(st)));
            tess_status_free(st);
        }
    }
}

static void one_damaged_copy_is_mended_and_two_are_an_error(void **state) {
    fixture *f = *state;
    assert_ok(save(f, 10));
    assert_ok(save(f, 20));
    spoil(f, 8);
    assert_int_equal(length_after_power_cut(f), 20);
    spoil(f, 4096 + 8);
    assert_int_equal(length_after_power_cut(f), 20);
    spoil(f, 8);
    spoil(f, 4096 + 8);
    assert_fails(tess_state_file_load(&f->file, &(tess_buf){0}), TESS_CORRUPT, "damaged");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_full_disk_stops_only_what_outgrows_the_file),
        TEST(a_save_that_fails_at_any_call_leaves_the_old_or_the_new),
        TEST(one_damaged_copy_is_mended_and_two_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
