/* Recursive descent over the grammar of syntax.h. A failure turns every later token into the end of
 * the input, so the functions here simply unwind. */
#include <glib.h>

#include "base/text.h"
#include "cli/shell/lexer.h"

struct tess_parser {
    tess_lexer lexer;
    tess_token token; /* Not yet consumed. */
    GArray *pending;  /* The items of every open list and hash, outermost first. */
    size_t depth, n_literals;
};

tess_parser *tess_parser_new(tess_line_source *source) {
    tess_parser *parser = g_new0(tess_parser, 1);
    tess_lexer_init(&parser->lexer, source);
    parser->pending = g_array_new(false, false, sizeof(tess_literal));
    return parser;
}

void tess_parser_free(tess_parser *parser) {
    if (!parser) return;
    tess_lexer_destroy(&parser->lexer);
    g_array_unref(parser->pending);
    g_free(parser);
}

/* ---- Tokens ---- */

static void fail_at(tess_parser *parser, size_t offset, char *message) {
    tess_lexer_fail(&parser->lexer, offset, (tess_status){TESS_INVALID, message});
    parser->token.kind = TESS_TOKEN_END;
}

static void expected(tess_parser *parser, const char *what) {
    int kind = parser->token.kind;
    const char *hint = "";
    if (kind == TESS_TOKEN_END)
        hint = ", but the input ends";
    else if (kind >= 0x80 && kind <= 0xff)
        hint = "; outside strings, quotes and spaces must be plain ASCII";
    else if (kind > 0 && kind < 0x80 && strchr(".:+-*/%|&<>!?$@`(=", kind))
        hint = "; " TESS_NOT_RUBY;
    fail_at(parser, parser->token.offset, tess_format("expected %s%s", what, hint));
}

static tess_token advance(tess_parser *parser) {
    tess_token consumed = parser->token;
    parser->token = tess_lexer_next(&parser->lexer);
    return consumed;
}

static bool accept(tess_parser *parser, int kind) {
    if (parser->token.kind != kind) return false;
    advance(parser);
    return true;
}

static void skip_newlines(tess_parser *parser) {
    while (accept(parser, '\n')) continue;
}

static bool at_statement_end(const tess_parser *parser) {
    int kind = parser->token.kind;
    return kind == '\n' || kind == ';' || kind == TESS_TOKEN_END;
}

static bool is_word(tess_token token, const char *word) {
    return token.kind == TESS_TOKEN_WORD && tess_equal(token.text, tess_str(word));
}

/* ---- Literals ---- */

static void push(tess_parser *parser, tess_literal item) {
    g_array_append_val(parser->pending, item);
    if (++parser->n_literals > TESS_LITERALS_MAX)
        fail_at(parser, parser->token.offset,
                tess_format("a command may hold at most %d values", TESS_LITERALS_MAX));
}

/* Makes a list or hash of the pending items from `first` on. */
static tess_literal collect(tess_parser *parser, tess_literal_kind kind, size_t first) {
    tess_literal whole = {
        .kind = kind, .text = TESS_EMPTY, .n_items = parser->pending->len - first};
    if (whole.n_items == 0) return whole;
    size_t bytes = whole.n_items * sizeof(tess_literal);
    whole.items = memcpy(tess_arena_alloc(parser->lexer.arena, bytes),
                         &g_array_index(parser->pending, tess_literal, first), bytes);
    g_array_set_size(parser->pending, (unsigned)first);
    return whole;
}

static tess_literal parse_word(tess_parser *parser) {
    tess_token word = advance(parser);
    tess_literal literal = {.kind = TESS_LITERAL_STRING, .text = word.text};
    if (is_word(word, "nil")) return (tess_literal){.text = TESS_EMPTY};
    if (is_word(word, "true") || is_word(word, "false")) {
        literal.kind = TESS_LITERAL_BOOLEAN;
    } else if (parser->token.kind != TESS_TOKEN_ARROW) { /* A bare key stands for its name. */
        g_autofree char *shown = tess_escaped(word.text);
        bool is_code = parser->token.kind == '.' || parser->token.kind == '(';
        fail_at(parser, word.offset,
                is_code ? tess_format("cannot evaluate %s: " TESS_NOT_RUBY, shown)
                : parser->token.kind == ':'
                    ? tess_format("write %s => ... for an option, not %s: ...", shown, shown)
                    : tess_format("%s is not a value; write '%s' for text, or %s => ... for "
                                  "an option",
                                  shown, shown, shown));
    }
    return literal;
}

static tess_literal parse_enclosed(tess_parser *parser, int closer);

static tess_literal parse_literal(tess_parser *parser) {
    switch (parser->token.kind) {
    case TESS_TOKEN_STRING:
        return (tess_literal){.kind = TESS_LITERAL_STRING, .text = advance(parser).text};
    case TESS_TOKEN_NUMBER:
        return (tess_literal){.kind = TESS_LITERAL_NUMBER, .text = advance(parser).text};
    case TESS_TOKEN_WORD: return parse_word(parser);
    case '[': return parse_enclosed(parser, ']');
    case '{': return parse_enclosed(parser, '}');
    default: expected(parser, "a value"); return (tess_literal){0};
    }
}

/* Pushes a literal or a pair, and says whether it was a pair. */
static bool parse_item(tess_parser *parser, bool must_be_pair) {
    size_t offset = parser->token.offset;
    tess_literal item = parse_literal(parser);
    bool is_pair = accept(parser, TESS_TOKEN_ARROW);
    if (is_pair) {
        if (item.kind != TESS_LITERAL_STRING)
            fail_at(parser, offset, tess_format("a key must be a name or a string"));
        tess_slice key = item.text;
        skip_newlines(parser);
        item = parse_literal(parser);
        item.key = key;
    } else if (must_be_pair) {
        expected(parser, "=>");
    }
    push(parser, item);
    return is_pair;
}

/* Reads items up to `closer` or, if that is 0, for as long as commas follow. */
static tess_literal parse_items(tess_parser *parser, int closer) {
    size_t first = parser->pending->len, n_pairs = 0;
    do {
        skip_newlines(parser);
        if (closer && parser->token.kind == closer) break;
        n_pairs += parse_item(parser, closer == '}' || n_pairs);
        if (closer) skip_newlines(parser);
    } while (accept(parser, ','));
    if (closer == '}') return collect(parser, TESS_LITERAL_HASH, first);
    if (n_pairs) push(parser, collect(parser, TESS_LITERAL_HASH, parser->pending->len - n_pairs));
    return collect(parser, TESS_LITERAL_LIST, first);
}

static tess_literal parse_enclosed(tess_parser *parser, int closer) {
    if (++parser->depth > TESS_NESTING_MAX)
        fail_at(parser, parser->token.offset,
                tess_format("brackets may nest at most %d deep", TESS_NESTING_MAX));
    tess_token opener = advance(parser);
    tess_literal whole = parse_items(parser, closer);
    if (parser->token.kind == TESS_TOKEN_END) {
        fail_at(parser, opener.offset, tess_format("this %c is never closed", opener.kind));
    } else if (!accept(parser, closer)) {
        g_autofree char *what = tess_format("a comma or %c", closer);
        expected(parser, what);
    }
    parser->depth--;
    return whole;
}

/* ---- Statements ---- */

static const char *parse_name(tess_parser *parser) {
    static const char *const ruby[] = {"begin", "case",   "class",   "def",    "for",
                                       "if",    "import", "include", "load",   "java_import",
                                       "print", "puts",   "require", "unless", "until",
                                       "while", "java",   "org",     NULL};
    const char *name = (const char *)parser->token.text.ptr;
    if (parser->token.kind != TESS_TOKEN_WORD)
        expected(parser, "a command");
    else if (g_strv_contains(ruby, name))
        fail_at(parser, parser->token.offset, tess_format("cannot run %s: " TESS_NOT_RUBY, name));
    advance(parser);
    return name;
}

static void parse_statement(tess_parser *parser, tess_statement *out) {
    out->line = parser->lexer.lines_read;
    out->command = parse_name(parser);
    if (accept(parser, '=')) {
        skip_newlines(parser);
        if (parser->token.kind != TESS_TOKEN_WORD)
            expected(parser, "get_table or create, since a variable holds only a table");
        out->variable = out->command;
        out->command = parse_name(parser);
    }
    if (accept(parser, '.')) {
        out->receiver = out->command;
        out->command = parse_name(parser);
    }
    if (at_statement_end(parser)) return;
    out->has_bare_argument = !out->receiver && parser->token.kind == TESS_TOKEN_WORD;
    tess_literal args =
        parser->token.kind == '(' ? parse_enclosed(parser, ')') : parse_items(parser, 0);
    if (!at_statement_end(parser)) expected(parser, "a comma or the end of the command");
    out->args = args.items;
    out->n_args = args.n_items;
}

tess_status tess_parser_next(tess_parser *parser, tess_statement *out, tess_position *where) {
    *out = (tess_statement){0};
    parser->n_literals = 0;
    do {
        tess_lexer_start_statement(&parser->lexer);
        advance(parser);
    } while (parser->token.kind == '\n' || parser->token.kind == ';');
    if (parser->token.kind != TESS_TOKEN_END) parse_statement(parser, out);
    return tess_lexer_take_failure(&parser->lexer, where);
}

void tess_parser_skip_line(tess_parser *parser) {
    parser->lexer.at = parser->lexer.text.len;
}
