/* The checks of a write that need only the schema. */
#include <glib.h>
#include <inttypes.h>

#include "base/text.h"
#include "regionserver/resolve.h"

static tess_status check_times(const tess_edit *edit) {
    int64_t at = edit->timestamp_us;
    if (tess_edit_has_time_range(edit->kind) && at > edit->end_us)
        return tess_error(TESS_INVALID, "a delete's time range ends before it starts");
    if (at == TESS_SERVER_TIME && edit->kind != TESS_EDIT_AGGREGATE &&
        !tess_edit_has_time_range(edit->kind))
        return TESS_SUCCESS;
    if (at < 0 || at == TESS_END_OF_TIME)
        return tess_error(TESS_INVALID, "the timestamp %" PRId64 " is out of range", at);
    return TESS_SUCCESS;
}

static tess_status check_suits_family(const tess_edit *edit, const Tess__Family *family) {
    bool aggregates = family->aggregate != TESS__AGGREGATE__PLAIN;
    switch (edit->kind) {
    case TESS_EDIT_AGGREGATE:
        if (aggregates) break;
        return tess_error(TESS_INVALID, "family %s is not a sum, min or max family", family->name);
    case TESS_EDIT_PUT:
    case TESS_EDIT_APPEND:
    case TESS_EDIT_INCREMENT:
        if (!aggregates) break;
        return tess_error(TESS_INVALID, "family %s takes only aggregate inputs and deletes",
                          family->name);
    default: break;
    }
    bool is_number = edit->kind == TESS_EDIT_AGGREGATE || edit->kind == TESS_EDIT_INCREMENT;
    if (is_number && edit->value.len != sizeof(int64_t))
        return tess_error(TESS_INVALID, "a number must be 8 bytes");
    return TESS_SUCCESS;
}

static tess_status check_edit(const tess_schema *schema, const tess_edit *edit) {
    tess_status st =
        tess_first_error(check_times(edit), tess_check_cell(edit->qualifier, edit->value));
    if (!tess_ok(st) || edit->kind == TESS_EDIT_DELETE_ROW) return st;
    const Tess__Family *family = tess_schema_find(schema, edit->family);
    if (family) return check_suits_family(edit, family);
    g_autofree char *shown = tess_escaped(edit->family);
    return tess_error(TESS_NOT_FOUND, "table %s has no family \"%s\"",
                      tess_schema_table(schema)->name, shown);
}

static tess_status check_edits(const tess_schema *schema, tess_slice edits) {
    tess_status st = TESS_SUCCESS;
    for (size_t count = 1; edits.len && tess_ok(st); count++) {
        tess_edit edit;
        if (count > TESS_EDITS_MAX)
            return tess_error(TESS_INVALID, "a write is over the limit of %d changes",
                              TESS_EDITS_MAX);
        if (!tess_take_edit(&edits, &edit))
            return tess_error(TESS_INVALID, "a change is malformed");
        st = check_edit(schema, &edit);
    }
    return st;
}

tess_status tess_check_write(const tess_schema *schema, const tess_write_request *request) {
    tess_status st;
    size_t bytes = request->edits.len + request->otherwise.len;
    if (bytes == 0) return tess_error(TESS_INVALID, "the write has no changes");
    if (bytes > TESS_WRITE_MAX_BYTES)
        return tess_error(TESS_INVALID, "a write of %zu bytes is over the limit of %zu", bytes,
                          TESS_WRITE_MAX_BYTES);
    TESS_TRY(st, tess_check_row_key(request->row));
    TESS_TRY(st, tess_wrap(tess_check_cell(request->token, TESS_EMPTY), "the token"));
    TESS_TRY(st, check_edits(schema, request->edits));
    TESS_TRY(st, check_edits(schema, request->otherwise));
done:
    return st;
}
