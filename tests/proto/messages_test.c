#include "proto/proto.h"
#include "proto/table.pb-c.h"
#include "support/test.h"

enum { ANY_OF_TAG = 3 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED };

/* Built from the inside out, since packing a deep rule would itself overflow the stack. */
static bool nested_rule_unpacks(size_t levels) {
    size_t size = levels * (1 + TESS_VARINT_MAX_BYTES), start = size;
    g_autofree uint8_t *bytes = g_malloc(size);
    tess_buf head = {0};
    for (size_t level = 1; level < levels; level++) {
        head.len = 0;
        tess_put_u8(&head, ANY_OF_TAG);
        tess_put_varint(&head, size - start);
        start -= head.len;
        memcpy(bytes + start, head.ptr, head.len);
    }
    tess_buf_free(&head);
    TESS_AUTO_MESSAGE Tess__Rule *rule =
        tess_message_unpack(&tess__rule__descriptor, tess_slice_of(bytes + start, size - start));
    return rule != NULL;
}

static void nesting_that_could_overflow_the_stack_is_refused(void **state) {
    assert_true(nested_rule_unpacks(100));
    assert_false(nested_rule_unpacks(200));
    assert_false(nested_rule_unpacks(1000000));
}

static void a_string_is_refused_rather_than_cut_short(void **state) {
    const uint8_t named[] = {2 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 3, 'a', 0, 'b'};
    void *table;
    assert_fails(tess_message_unpack_with(NULL, &tess__table__descriptor,
                                          tess_slice_of(named, sizeof named), &table),
                 TESS_INVALID, "name may not contain a zero byte");
    assert_null(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nesting_that_could_overflow_the_stack_is_refused),
        cmocka_unit_test(a_string_is_refused_rather_than_cut_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
