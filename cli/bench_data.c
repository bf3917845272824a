#include <math.h>

#include "base/hash.h"
#include "base/text.h"
#include "cli/bench.h"

#define THETA 0.99

enum { SALT_BYTES = 4, VALUE_BYTES = 100 };

static const char field_names[TESS_BENCH_FIELDS][7] = {"field0", "field1", "field2", "field3",
                                                       "field4", "field5", "field6", "field7",
                                                       "field8", "field9"};

uint64_t tess_bench_random(uint64_t *state) { /* SplitMix64. */
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* YCSB's: FNV-1a of the eight bytes, lowest first, then the absolute value of that as signed. */
static uint64_t ycsb_hash(uint64_t number) {
    uint64_t hash = 0xcbf29ce484222325;
    for (int i = 0; i < 8; i++, number >>= 8) hash = (hash ^ (number & 0xff)) * 0x100000001b3;
    return hash >> 63 ? -hash : hash;
}

tess_bench_key tess_bench_key_of(uint64_t record) {
    tess_bench_key key = {"user", strlen("user")};
    char digits[20];
    size_t count = 0;
    uint64_t number = ycsb_hash(record);
    do digits[count++] = (char)('0' + number % 10);
    while (number /= 10);
    while (count) key.text[key.len++] = digits[--count];
    return key;
}

static uint64_t printable(uint64_t bits) {
    return (bits & 0x3f3f3f3f3f3f3f3f) + 0x3030303030303030;
}

/* All of a value follows from its row, its field, and the salt in its first bytes. */
static void make_value(uint8_t value[VALUE_BYTES], uint64_t key_hash, size_t field, uint32_t salt) {
    memcpy(value, &salt, SALT_BYTES);
    uint64_t state = key_hash ^ ((uint64_t)salt << 8 | field);
    for (size_t at = SALT_BYTES; at < VALUE_BYTES; at += sizeof(uint64_t)) {
        uint64_t word = printable(tess_bench_random(&state));
        memcpy(value + at, &word, sizeof word);
    }
}

void tess_bench_put_field(tessera_mutation *mutation, tessera_bytes key, size_t field,
                          uint64_t *random) {
    uint8_t value[VALUE_BYTES];
    uint32_t salt = (uint32_t)printable(tess_bench_random(random));
    make_value(value, tess_hash(tess_from_public(key)), field, salt);
    tessera_mutation_put(mutation, TESS_BENCH_FAMILY, tessera_str(field_names[field]),
                         TESSERA_SERVER_TIME, (tessera_bytes){value, sizeof value});
}

static bool is_right(const tessera_cell *cell, uint64_t key_hash, size_t field) {
    if (cell->value.size != VALUE_BYTES) return false;
    uint32_t salt;
    memcpy(&salt, cell->value.data, SALT_BYTES);
    uint8_t expected[VALUE_BYTES];
    make_value(expected, key_hash, field, salt);
    return tess_equal(tess_from_public(cell->qualifier), tess_str(field_names[field])) &&
           memcmp(cell->value.data, expected, VALUE_BYTES) == 0;
}

tess_status tess_bench_check_row(const tessera_row *row) {
    tess_slice key = tess_from_public(row->key);
    uint64_t key_hash = tess_hash(key);
    size_t right = 0;
    while (right < MIN(row->cell_count, TESS_BENCH_FIELDS) &&
           is_right(&row->cells[right], key_hash, right))
        right++;
    if (right == TESS_BENCH_FIELDS && right == row->cell_count) return TESS_SUCCESS;
    g_autofree char *shown = tess_escaped(key);
    return tess_error(TESS_CORRUPT,
                      "row %s is not as written: it has %zu cells, and the first %zu are right",
                      shown, row->cell_count, right);
}

/* The method is from Gray and others, "Quickly Generating Billion-Record Synthetic Databases". */
static double zeta_of_two(void) {
    return 1 + pow(0.5, THETA);
}

static tess_zipfian zipfian_of(uint64_t items, double zeta) {
    double eta = (1 - pow(2 / (double)items, 1 - THETA)) / (1 - zeta_of_two() / zeta);
    return (tess_zipfian){items, zeta, eta};
}

void tess_zipfian_grow(tess_zipfian *zipfian, uint64_t items) {
    if (items <= zipfian->items) return;
    double zeta = zipfian->zeta;
    for (uint64_t rank = zipfian->items + 1; rank <= items; rank++)
        zeta += pow((double)rank, -THETA);
    *zipfian = zipfian_of(items, zeta);
}

uint64_t tess_zipfian_draw(const tess_zipfian *zipfian, uint64_t *random) {
    double uniform = (double)(tess_bench_random(random) >> 11) * 0x1p-53;
    if (uniform * zipfian->zeta < 1) return 0;
    if (uniform * zipfian->zeta < zeta_of_two()) return 1;
    double share = pow(zipfian->eta * (uniform - 1) + 1, 1 / (1 - THETA));
    return MIN((uint64_t)((double)zipfian->items * share), zipfian->items - 1);
}

tess_zipfian tess_zipfian_for_scattering(void) {
    return zipfian_of(10000000000, 26.46902820178302); /* The sum takes too long to repeat. */
}

uint64_t tess_bench_scatter(uint64_t rank, uint64_t records) {
    return ycsb_hash(rank) % records;
}
