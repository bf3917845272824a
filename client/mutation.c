/* A mutation packs each change as it is added, and remembers the first mistake for the write. */
#include <glib.h>
#include <inttypes.h>

#include "client/embed.h"
#include "client/filter.h"

typedef struct {
    tess_buf edits;
    size_t count;
} branch;

struct tessera_mutation {
    tess_buf row, token, predicate;
    branch then, otherwise;
    bool conditional, in_otherwise;
    tess_status mistake;
};

tessera_mutation *tessera_mutation_new(tessera_bytes row) {
    tessera_mutation *mutation = g_new0(tessera_mutation, 1);
    tessera_mutation_reset(mutation, row);
    return mutation;
}

void tessera_mutation_reset(tessera_mutation *mutation, tessera_bytes row) {
    tess_buf_recycle(&mutation->then.edits);
    tess_buf_recycle(&mutation->otherwise.edits);
    mutation->then.count = mutation->otherwise.count = 0;
    mutation->row.len = mutation->token.len = mutation->predicate.len = 0;
    mutation->conditional = mutation->in_otherwise = false;
    tess_status_free(mutation->mistake);
    mutation->mistake = tess_check_row_key(tess_from_public(row));
    if (tess_ok(mutation->mistake)) tess_put(&mutation->row, tess_from_public(row));
}

void tessera_mutation_free(tessera_mutation *mutation) {
    if (!mutation) return;
    tess_buf_free(&mutation->row);
    tess_buf_free(&mutation->token);
    tess_buf_free(&mutation->predicate);
    tess_buf_free(&mutation->then.edits);
    tess_buf_free(&mutation->otherwise.edits);
    tess_status_free(mutation->mistake);
    g_free(mutation);
}

static tess_status check_times(const tess_edit *edit) {
    int64_t time_us = edit->timestamp_us;
    if (time_us < 0 && !(time_us == TESS_SERVER_TIME && edit->kind == TESS_EDIT_PUT))
        return tess_error(TESS_INVALID, "the timestamp %" PRId64 " is negative", time_us);
    if (tess_edit_has_time_range(edit->kind) && edit->end_us < time_us)
        return tess_error(TESS_INVALID,
                          "the time range from %" PRId64 " to %" PRId64 " ends before it starts",
                          time_us, edit->end_us);
    return TESS_SUCCESS;
}

static tess_status check_edit(const branch *to, const tess_edit *edit) {
    if (to->count == TESS_EDITS_MAX)
        return tess_error(TESS_INVALID, "a mutation is over the limit of %d changes",
                          TESS_EDITS_MAX);
    if (to->edits.len > TESS_WRITE_MAX_BYTES)
        return tess_error(TESS_INVALID, "a write is over the limit of %zu bytes",
                          TESS_WRITE_MAX_BYTES);
    tess_status st = tess_check_cell(edit->qualifier, edit->value);
    return tess_ok(st) ? check_times(edit) : st;
}

static void add(tessera_mutation *mutation, const char *family, tess_edit edit) {
    if (!tess_ok(mutation->mistake)) return;
    branch *to = mutation->in_otherwise ? &mutation->otherwise : &mutation->then;
    edit.family = tess_str(family ? family : "");
    mutation->mistake = check_edit(to, &edit);
    if (!tess_ok(mutation->mistake)) return;
    tess_put_edit(&to->edits, &edit);
    to->count++;
}

static void add_cell(tessera_mutation *mutation, tess_edit_kind kind, const char *family,
                     tessera_bytes qualifier, int64_t timestamp_us, tessera_bytes value) {
    add(mutation, family,
        (tess_edit){.kind = kind,
                    .qualifier = tess_from_public(qualifier),
                    .timestamp_us = timestamp_us,
                    .value = tess_from_public(value)});
}

static void add_number(tessera_mutation *mutation, tess_edit_kind kind, const char *family,
                       tessera_bytes qualifier, int64_t timestamp_us, int64_t number) {
    uint64_t big_endian = htobe64((uint64_t)number);
    add_cell(mutation, kind, family, qualifier, timestamp_us,
             (tessera_bytes){&big_endian, sizeof big_endian});
}

static void add_delete(tessera_mutation *mutation, tess_edit_kind kind, const char *family,
                       tess_slice qualifier, int64_t start_us, int64_t end_us) {
    add(mutation, family,
        (tess_edit){
            .kind = kind, .qualifier = qualifier, .timestamp_us = start_us, .end_us = end_us});
}

void tessera_mutation_put(tessera_mutation *mutation, const char *family, tessera_bytes qualifier,
                          int64_t timestamp_us, tessera_bytes value) {
    add_cell(mutation, TESS_EDIT_PUT, family, qualifier, timestamp_us, value);
}

void tessera_mutation_delete_column(tessera_mutation *mutation, const char *family,
                                    tessera_bytes qualifier, int64_t start_us, int64_t end_us) {
    add_delete(mutation, TESS_EDIT_DELETE_COLUMN, family, tess_from_public(qualifier), start_us,
               end_us);
}

void tessera_mutation_delete_family(tessera_mutation *mutation, const char *family,
                                    int64_t start_us, int64_t end_us) {
    add_delete(mutation, TESS_EDIT_DELETE_FAMILY, family, TESS_EMPTY, start_us, end_us);
}

void tessera_mutation_delete_row(tessera_mutation *mutation, int64_t start_us, int64_t end_us) {
    add_delete(mutation, TESS_EDIT_DELETE_ROW, NULL, TESS_EMPTY, start_us, end_us);
}

void tessera_mutation_delete_newest(tessera_mutation *mutation, const char *family,
                                    tessera_bytes qualifier) {
    add_cell(mutation, TESS_EDIT_DELETE_NEWEST, family, qualifier, 0, (tessera_bytes){0});
}

void tessera_mutation_increment(tessera_mutation *mutation, const char *family,
                                tessera_bytes qualifier, int64_t amount) {
    add_number(mutation, TESS_EDIT_INCREMENT, family, qualifier, 0, amount);
}

void tessera_mutation_append(tessera_mutation *mutation, const char *family,
                             tessera_bytes qualifier, tessera_bytes suffix) {
    add_cell(mutation, TESS_EDIT_APPEND, family, qualifier, 0, suffix);
}

void tessera_mutation_aggregate(tessera_mutation *mutation, const char *family,
                                tessera_bytes qualifier, int64_t timestamp_us, int64_t input) {
    add_number(mutation, TESS_EDIT_AGGREGATE, family, qualifier, timestamp_us, input);
}

void tessera_mutation_only_if(tessera_mutation *mutation, const tessera_filter *predicate) {
    tess_slice packed;
    tess_status st = mutation->conditional
                         ? tess_error(TESS_INVALID, "a mutation takes only one condition")
                         : tess_filter_packed(predicate, &packed);
    if (tess_ok(st)) tess_buf_set(&mutation->predicate, packed);
    mutation->conditional = true;
    mutation->mistake = tess_first_error(mutation->mistake, st);
}

void tessera_mutation_otherwise(tessera_mutation *mutation) {
    mutation->in_otherwise = true;
}

void tessera_mutation_set_token(tessera_mutation *mutation, tessera_bytes token) {
    tess_buf_set(&mutation->token, tess_from_public(token));
}

tess_status tess_mutation_request(const tessera_mutation *mutation, tess_write_request *out) {
    *out = (tess_write_request){.row = tess_buf_slice(&mutation->row),
                                .token = tess_buf_slice(&mutation->token),
                                .conditional = mutation->conditional,
                                .predicate = tess_buf_slice(&mutation->predicate),
                                .edits = tess_buf_slice(&mutation->then.edits),
                                .otherwise = tess_buf_slice(&mutation->otherwise.edits)};
    if (!tess_ok(mutation->mistake)) return tess_status_copy(mutation->mistake);
    if (mutation->in_otherwise && !mutation->conditional)
        return tess_error(TESS_INVALID,
                          "tessera_mutation_otherwise needs tessera_mutation_only_if");
    return TESS_SUCCESS;
}
