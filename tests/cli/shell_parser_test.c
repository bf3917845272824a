/* The shell's grammar. Each case gives a script, and its statements or its first error as text. */
#include "base/text.h"
#include "cli/shell/syntax.h"
#include "support/test.h"

typedef struct {
    tess_line_source source;
    tess_slice unread;
    GString *prompts; /* For each line asked for: '+' within a statement, else '>'. */
} text_source;

static tess_status read_line(tess_line_source *source, bool continuing, tess_buf *text) {
    text_source *self = (text_source *)source;
    if (self->prompts) g_string_append_c(self->prompts, continuing ? '+' : '>');
    const uint8_t *newline = memchr(self->unread.ptr, '\n', self->unread.len);
    size_t len = newline ? (size_t)(newline + 1 - self->unread.ptr) : self->unread.len;
    tess_slice line;
    TESS_ASSERT(tess_take(&self->unread, len, &line));
    tess_put(text, line);
    return TESS_SUCCESS;
}

static void show_items(GString *out, const tess_literal *items, size_t count, bool keyed) {
    for (const tess_literal *item = items; count--; item++) {
        g_autofree char *key = tess_escaped(item->key), *text = tess_escaped(item->text);
        g_string_append_printf(out, "%s%s%s", item == items ? "" : ",", key, keyed ? "=" : "");
        if (item->kind == TESS_LITERAL_LIST || item->kind == TESS_LITERAL_HASH) {
            bool is_hash = item->kind == TESS_LITERAL_HASH;
            g_string_append(out, is_hash ? "{" : "[");
            show_items(out, item->items, item->n_items, is_hash);
            g_string_append(out, is_hash ? "}" : "]");
        } else if (item->kind == TESS_LITERAL_STRING) {
            g_string_append_printf(out, "<%s>", text);
        } else {
            g_string_append(out, item->kind == TESS_LITERAL_NIL ? "nil" : text);
        }
    }
}

/* Each statement as "variable=receiver.command(arguments) ", and each error as "LINE:COLUMN
 * why ". */
static char *parse(tess_slice script, GString *prompts) {
    text_source source = {{read_line, NULL}, script, prompts};
    tess_parser *parser = tess_parser_new(&source.source);
    GString *out = g_string_new(NULL);
    for (;;) {
        tess_statement statement;
        tess_position where;
        tess_status st = tess_parser_next(parser, &statement, &where);
        if (!tess_ok(st)) {
            assert_int_equal(st.code, TESS_INVALID);
            g_string_append_printf(out, "%zu:%zu %s ", where.line, where.column, st.msg);
            tess_status_free(st);
            tess_parser_skip_line(parser);
            continue;
        }
        if (!statement.command) break;
        if (statement.variable) g_string_append_printf(out, "%s=", statement.variable);
        if (statement.receiver) g_string_append_printf(out, "%s.", statement.receiver);
        g_string_append_printf(out, "%s(", statement.command);
        show_items(out, statement.args, statement.n_args, false);
        g_string_append(out, ") ");
    }
    tess_parser_free(parser);
    return g_strchomp(g_string_free(out, false));
}

static void reads_as(const char *script, const char *expected) {
    g_autofree char *parsed = parse(tess_str(script), NULL);
    assert_string_equal(parsed, expected);
}

static void fails_at(const char *script, const char *place, const char *why) {
    g_autofree char *parsed = parse(tess_str(script), NULL);
    g_autofree char *start = g_strconcat(place, " ", NULL);
    if (!strstr(parsed, start) || !strstr(parsed, why))
        fail_msg("expected %s and \"%s\" in: %s", place, why, parsed);
}

static void literals_nest_and_the_last_hash_needs_no_braces(void **state) {
    reads_as("list", "list()");
    reads_as("x 'a', 1, true, nil, [], {}", "x(<a>,1,true,nil,[],{})");
    reads_as("scan 't', {A => ['a', 'b',], 'k' => {B=>1},}", "scan(<t>,{A=[<a>,<b>],k={B=1}})");
    reads_as("create 't', {NAME=>'f'}, A => 1, B => 2", "create(<t>,{NAME=<f>},{A=1,B=2})");
    reads_as("get('t', 'r', A => 1); list()", "get(<t>,<r>,{A=1}) list()");
    reads_as("scan't'", "scan(<t>)");
}

static void strings_read_rubys_escapes(void **state) {
    reads_as("x \"\\xFF\\x0g\\101\\0\\n\\t\\e\\s\\\\\\\"\\q\"",
             "x(<\\xFF\\x00gA\\x00\\x0A\\x09\\x1B \\x5C\"q>)");
    reads_as("x '\\x41\\\\\\'\\n'", "x(<\\x5Cx41\\x5C'\\x5Cn>)");
    reads_as("x \"\\u00e9\\u{1F600}\"", "x(<\\xC3\\xA9\\xF0\\x9F\\x98\\x80>)");
    reads_as("x '#{a}', \"a#b #$ \\#{c}\" # comment", "x(<#{a}>,<a#b #$ #{c}>)");
    fails_at("x \"a\\xg\"", "1:5", "hex digits");
    fails_at("x \"\\uD800\"", "1:4", "\\u needs");
}

static void numbers_become_decimal_text(void **state) {
    reads_as("x 0, -5, +7, 1_000, 0x1F, 010, 0b11, -0x10", "x(0,-5,7,1000,31,8,3,-16)");
    reads_as("x 1.50, 2.0, 123456789012345678901234", "x(1.5,2.0,123456789012345678901234)");
    fails_at("x 1, 09", "1:6", "bad number");
    fails_at("x 12ab", "1:3", "bad number");
}

static void a_statement_goes_on_over_lines(void **state) {
    reads_as("put 't', # why\n\n  'r'\nlist", "put(<t>,<r>) list()");
    reads_as("x {A =>\n 1\n,\n B => [\n2\n]\n}", "x({A=1,B=[2]})");
    reads_as("x 'a\nb', \"c\\\nd\" \\\n, 1", "x(<a\\x0Ab>,<cd>,1)");
}

static void a_line_is_asked_for_only_when_needed(void **state) {
    g_autoptr(GString) prompts = g_string_new(NULL);
    g_free(parse(tess_str("# c\na 1,\n2\n\nb 'x\ny'; c\n"), prompts));
    assert_string_equal(prompts->str, ">>+>>+>");
}

static void tables_can_be_held_in_variables(void **state) {
    reads_as("t = get_table 'x'\nt.scan\nt.get('r')", "t=get_table(<x>) t.scan() t.get(<r>)");
}

static void a_byte_order_mark_and_crlf_are_ignored(void **state) {
    reads_as("\xEF\xBB\xBFlist\r\nx 'a\r\nb',\r\n1\r\n", "list() x(<a\\x0Ab>,1)");
    fails_at("\xFF\xFEl", "1:1", "UTF-16");
}

static void an_error_names_its_line_and_column(void **state) {
    fails_at("put 't' 'r'", "1:9", "expected a comma");
    fails_at("list\n\nscan 't', {A => 1\n  B => 2}", "4:3", "a comma or }");
    fails_at("x '\xC3\xA9', ]", "1:8", "expected a value");
    fails_at("list\nx 1, 'abc\ndef\n", "2:6", "never ends");
    fails_at("x [1,\n2", "1:3", "[ is never closed");
    fails_at("x 1,", "1:5", "the input ends");
    fails_at("x A => 1, 'b'", "1:14", "expected =>");
    fails_at("scan t1", "1:6", "write 't1'");
    fails_at("scan \xE2\x80\x98t\xE2\x80\x99", "1:6", "plain ASCII");
}

static void parsing_resumes_on_the_line_after_an_error(void **state) {
    reads_as("a; b [1, }; c\nd 1", "a() 1:10 expected a value d(1)");
}

static void other_ruby_is_refused(void **state) {
    const char *why = "not other Ruby";
    fails_at("for i in 1..3 do", "1:1", why);
    fails_at("(1..3).each { |i| list }", "1:1", why);
    fails_at("import org.apache.hadoop.hbase.util.Bytes", "1:1", why);
    fails_at("put 't', \"r#{i}\"", "1:12", why);
    fails_at("put 't', Bytes.toBytes(1)", "1:10", why);
    fails_at("put 'a' + 'b'", "1:9", why);
    fails_at("x = 5", "1:5", "only a table");
}

static void nesting_and_size_are_bounded(void **state) {
    g_autofree char *open = g_strnfill(TESS_NESTING_MAX, '[');
    g_autofree char *close = g_strnfill(TESS_NESTING_MAX, ']');
    g_autofree char *deepest = g_strconcat("x ", open, close, NULL);
    g_autofree char *expected = g_strconcat("x(", open, close, ")", NULL);
    reads_as(deepest, expected);

    g_autoptr(GString) script = g_string_new("x ");
    for (int i = 0; i < 100000; i++) g_string_append_c(script, '[');
    fails_at(script->str, "1:67", "at most 64 deep");
    g_string_assign(script, "x ");
    for (int i = 0; i <= TESS_LITERALS_MAX; i++) g_string_append(script, "1,");
    fails_at(script->str, "1:2000004", "at most 1000000 values");
}

/* The sanitizers judge memory; parse() checks that each failure is a syntax error. */
static void any_bytes_give_statements_or_syntax_errors(void **state) {
    static const char alphabet[] = "ax_019 \n\r'\"\\#{}[](),=>.;-u$\xff\xEF\xBB\xBF";
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed(1));
    for (int round = 0; round < 30000; round++) {
        char script[24] = "x ";
        size_t len = (size_t)g_rand_int_range(random, 1, sizeof script);
        for (size_t i = round % 2 ? 2 : 0; i < len; i++)
            script[i] = alphabet[g_rand_int_range(random, 0, sizeof alphabet)];
        g_free(parse(tess_slice_of(script, len), NULL));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literals_nest_and_the_last_hash_needs_no_braces),
        cmocka_unit_test(strings_read_rubys_escapes),
        cmocka_unit_test(numbers_become_decimal_text),
        cmocka_unit_test(a_statement_goes_on_over_lines),
        cmocka_unit_test(a_line_is_asked_for_only_when_needed),
        cmocka_unit_test(tables_can_be_held_in_variables),
        cmocka_unit_test(a_byte_order_mark_and_crlf_are_ignored),
        cmocka_unit_test(an_error_names_its_line_and_column),
        cmocka_unit_test(parsing_resumes_on_the_line_after_an_error),
        cmocka_unit_test(other_ruby_is_refused),
        cmocka_unit_test(nesting_and_size_are_bounded),
        cmocka_unit_test(any_bytes_give_statements_or_syntax_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
