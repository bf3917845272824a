/* The grammar of HBase's filter strings, by recursive descent.
 *
 *   any  = all ("OR" all)*
 *   all  = term ("AND" term)*
 *   term = ("SKIP" | "WHILE") term | "(" any ")" | NAME "(" [argument ("," argument)*] ")" */
#include "base/arena.h"
#include "client/embed.h"
#include "client/filter.h"
#include "client/filter_hbase.h"

typedef struct {
    tess_slice text;
    size_t at; /* After a failure, where the fault is. */
    int depth;
    tess_arena *strings;
    GPtrArray *last;
} parser;

/* HBase judges a row's key before any of its cells, so under AND the terms run in this order. A
 * WHILE on keys leads, since it must see even the rows that other terms drop. */
typedef enum { WHILE_ON_KEYS, ON_KEYS, ON_CELLS, STAGE_COUNT } stage;

typedef struct {
    tessera_filter *filter;
    stage stage;
} term;

static tess_status parse_any(parser *p, term *out);

/* ---- Tokens ---- */

static tess_slice rest_of(const parser *p) {
    return tess_slice_of(p->text.ptr + p->at, p->text.len - p->at);
}

static void skip_space(parser *p) {
    while (p->at < p->text.len && g_ascii_isspace(p->text.ptr[p->at])) p->at++;
}

static bool accept_symbol(parser *p, const char *symbol) {
    skip_space(p);
    if (!tess_starts_with(rest_of(p), tess_str(symbol))) return false;
    p->at += strlen(symbol);
    return true;
}

static tess_slice peek_word(parser *p) {
    skip_space(p);
    tess_slice rest = rest_of(p);
    size_t len = 0;
    while (len < rest.len && (g_ascii_isalnum(rest.ptr[len]) || rest.ptr[len] == '_')) len++;
    return tess_slice_of(rest.ptr, len);
}

static bool accept_word(parser *p, const char *word) {
    return tess_equal(peek_word(p), tess_str(word)) && accept_symbol(p, word);
}

static tess_status expected(const parser *p, const char *what) {
    return tess_error(TESS_INVALID, "expected %s%s", what,
                      p->at == p->text.len ? ", but the text ends" : "");
}

/* ---- Arguments ---- */

/* The opening quote has been taken. */
static tess_status parse_string(parser *p, tess_hbase_arg *arg) {
    tess_slice rest = rest_of(p);
    size_t end = 0;
    while (end < rest.len &&
           (rest.ptr[end] != '\'' || (end + 1 < rest.len && rest.ptr[end + 1] == '\'')))
        end += rest.ptr[end] == '\'' ? 2 : 1;
    if (end == rest.len) {
        p->at = arg->offset;
        return tess_error(TESS_INVALID, "this quote is never closed");
    }
    uint8_t *bytes = tess_arena_alloc(p->strings, end + 1);
    size_t len = 0;
    for (size_t i = 0; i < end; i += rest.ptr[i] == '\'' ? 2 : 1) bytes[len++] = rest.ptr[i];
    p->at += end + 1;
    arg->type = TESS_ARG_STRING;
    arg->string = tess_slice_of(bytes, len);
    return TESS_SUCCESS;
}

static bool accept_operator(parser *p, tess_hbase_arg *arg) {
    static const struct {
        const char *symbol;
        uint64_t accepted;
    } operators[] = {{"<=", TESS_BELOW | TESS_SAME},
                     {">=", TESS_ABOVE | TESS_SAME},
                     {"!=", TESS_BELOW | TESS_ABOVE},
                     {"<", TESS_BELOW},
                     {">", TESS_ABOVE},
                     {"=", TESS_SAME}};
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++) {
        if (!accept_symbol(p, operators[i].symbol)) continue;
        arg->type = TESS_ARG_OPERATOR;
        arg->number = operators[i].accepted;
        return true;
    }
    return false;
}

static tess_status parse_argument(parser *p, tess_hbase_arg *arg) {
    tess_slice word = peek_word(p);
    *arg = (tess_hbase_arg){.offset = p->at};
    if (accept_symbol(p, "'")) return parse_string(p, arg);
    if (accept_operator(p, arg)) return TESS_SUCCESS;

    g_autofree char *text = g_ascii_strdown((const char *)word.ptr, (gssize)word.len);
    guint64 number;
    if (g_str_equal(text, "true") || g_str_equal(text, "false")) {
        arg->type = TESS_ARG_BOOLEAN;
        arg->number = text[0] == 't';
    } else if (g_ascii_string_to_unsigned(text, 10, 0, INT64_MAX, &number, NULL)) {
        arg->type = TESS_ARG_NUMBER;
        arg->number = number;
    } else {
        return expected(p, "a string in single quotes, a number from 0 to 2^63-1, true, false, "
                           "or one of < <= = != >= >");
    }
    p->at += word.len;
    return TESS_SUCCESS;
}

static tess_status parse_arguments(parser *p, GArray *args) {
    if (!accept_symbol(p, "(")) return expected(p, "'('");
    if (accept_symbol(p, ")")) return TESS_SUCCESS;
    do {
        tess_hbase_arg arg;
        tess_status st = parse_argument(p, &arg);
        if (!tess_ok(st)) return st;
        if (args->len == TESS_FILTER_MAX_NODES)
            return tess_error(TESS_INVALID, "over the limit of %u arguments", args->len);
        g_array_append_val(args, arg);
    } while (accept_symbol(p, ","));
    return accept_symbol(p, ")") ? TESS_SUCCESS : expected(p, "',' or ')'");
}

/* ---- Expressions. On failure, each leaves no filter in `out`. ---- */

/* Reports a mistake in the filter that was made from the text at `offset`. */
static tess_status check_made(parser *p, size_t offset, term *made) {
    tess_slice packed;
    tess_status st = tess_filter_packed(made->filter, &packed);
    if (tess_ok(st)) return st;
    p->at = offset;
    tessera_filter_free(g_steal_pointer(&made->filter));
    return st;
}

static tess_status parse_call(parser *p, term *out) {
    tess_hbase_call call = {.name = peek_word(p), .last = p->last};
    if (call.name.len == 0) return expected(p, "a filter, such as PrefixFilter('row')");
    call.blame = p->at;
    p->at += call.name.len;
    g_autoptr(GArray) args = g_array_new(false, false, sizeof(tess_hbase_arg));
    tess_status st = parse_arguments(p, args);
    if (!tess_ok(st)) return st;

    call.args = (const tess_hbase_arg *)(void *)args->data;
    call.n_args = args->len;
    bool of_key = false;
    st = tess_hbase_filter(&call, &out->filter, &of_key);
    out->stage = of_key ? ON_KEYS : ON_CELLS;
    if (tess_ok(st)) return check_made(p, call.blame, out);
    p->at = call.blame;
    return st;
}

static tess_status parse_group(parser *p, term *out) {
    tess_status st = parse_any(p, out);
    if (!tess_ok(st) || accept_symbol(p, ")")) return st;
    tessera_filter_free(g_steal_pointer(&out->filter));
    return expected(p, "AND, OR or ')'");
}

static tess_status parse_term(parser *p, term *out);

static tess_status parse_wrapped(parser *p, tess_filter_kind kind, size_t offset, term *out) {
    tess_status st = parse_term(p, out);
    if (!tess_ok(st)) return st;
    out->filter = tess_filter_new((tess_filter_node){.kind = kind, .n_members = 1}, &out->filter);
    if (kind == TESS_FILTER_WHILE && out->stage == ON_KEYS) out->stage = WHILE_ON_KEYS;
    return check_made(p, offset, out);
}

static tess_status parse_term(parser *p, term *out) {
    *out = (term){0};
    skip_space(p);
    if (p->depth == TESS_FILTER_MAX_DEPTH)
        return tess_error(TESS_INVALID, "over the limit of %d levels of nesting", p->depth);
    size_t offset = p->at;
    tess_status st;
    p->depth++;
    if (accept_word(p, "SKIP"))
        st = parse_wrapped(p, TESS_FILTER_SKIP, offset, out);
    else if (accept_word(p, "WHILE"))
        st = parse_wrapped(p, TESS_FILTER_WHILE, offset, out);
    else if (accept_symbol(p, "("))
        st = parse_group(p, out);
    else
        st = parse_call(p, out);
    p->depth--;
    return st;
}

/* Takes ownership of the terms' filters. */
static term join(tess_filter_kind kind, const term *terms, size_t count) {
    if (count == 1) return terms[0];
    g_autofree tessera_filter **members = g_new(tessera_filter *, count);
    bool has[STAGE_COUNT] = {false};
    uint32_t n = 0;
    for (stage s = 0; s < STAGE_COUNT; s++)
        for (size_t i = 0; i < count; i++)
            if (terms[i].stage == s) {
                members[n++] = terms[i].filter;
                has[s] = true;
            }
    stage joint = has[WHILE_ON_KEYS] ? WHILE_ON_KEYS : ON_KEYS;
    return (term){tess_filter_new((tess_filter_node){.kind = kind, .n_members = n}, members),
                  has[ON_CELLS] ? ON_CELLS : joint};
}

static tess_status parse_list(parser *p, const char *word, tess_filter_kind kind,
                              tess_status (*parse_member)(parser *p, term *out), term *out) {
    g_autoptr(GArray) terms = g_array_new(false, false, sizeof(term));
    skip_space(p);
    size_t offset = p->at;
    tess_status st;
    do {
        term member;
        st = parse_member(p, &member);
        if (tess_ok(st)) g_array_append_val(terms, member);
    } while (tess_ok(st) && accept_word(p, word));
    *out = join(kind, (const term *)(void *)terms->data, terms->len);
    if (tess_ok(st)) return check_made(p, offset, out);
    tessera_filter_free(g_steal_pointer(&out->filter));
    return st;
}

static tess_status parse_all(parser *p, term *out) {
    return parse_list(p, "AND", TESS_FILTER_CHAIN, parse_term, out);
}

static tess_status parse_any(parser *p, term *out) {
    return parse_list(p, "OR", TESS_FILTER_UNION, parse_all, out);
}

static tess_status parse_whole(parser *p, term *out) {
    tess_status st = parse_any(p, out);
    if (tess_ok(st) && p->at < p->text.len) st = expected(p, "AND or OR");
    if (p->last->len) {
        g_ptr_array_insert(p->last, 0, out->filter);
        out->filter = tessera_filter_chain((tessera_filter *const *)p->last->pdata, p->last->len);
    }
    if (tess_ok(st)) return check_made(p, 0, out);
    tessera_filter_free(g_steal_pointer(&out->filter));
    return st;
}

/* Counts characters of UTF-8, from 1. */
static size_t column_of(const parser *p) {
    size_t column = 1;
    for (size_t i = 0; i < p->at; i++) column += (p->text.ptr[i] & 0xC0) != 0x80;
    return column;
}

tessera_error *tessera_filter_parse(tessera_bytes text, tessera_filter **out) {
    *out = NULL;
    if (text.size > TESS_FILTER_MAX_BYTES)
        return tess_error_of(tess_error(TESS_INVALID, "the filter is over the limit of %zu bytes",
                                        TESS_FILTER_MAX_BYTES));
    g_autoptr(GPtrArray) last = g_ptr_array_new();
    parser p = {
        .text = tess_from_public(text), .strings = tess_arena_new(4 * TESS_KIB), .last = last};
    term whole;
    tess_status st = parse_whole(&p, &whole);
    tess_arena_free(p.strings);
    *out = whole.filter;
    return tess_error_of(tess_wrap(st, "bad filter at column %zu", column_of(&p)));
}
