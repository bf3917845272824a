/* The shell's language: the part of Ruby that HBase's users type.
 *
 *     statement = [variable "="] [variable "."] command (arguments | "(" arguments ")")
 *     arguments = literals and `key => literal` pairs, with commas between; pairs form a last hash
 *     literal   = string | number | true | false | nil | "[" literals "]" | "{" pairs "}"
 *
 * A statement ends at a newline or `;`, unless a bracket, string, comma or `=>` is left open. The
 * parser asks for a line only when it needs one, so a terminal and a script are read alike.
 *
 * Ownership: a statement and its literals belong to the parser, until its next call.
 * Threads:   one at a time.
 * Failure:   to go on after an error, skip the line. */
#pragma once

#include "base/base.h"

/* Holds the largest value even when every byte of it is written as \xNN. */
#define TESS_STATEMENT_MAX_BYTES (512 * TESS_MIB)
#define TESS_UTF8_MARK "\xEF\xBB\xBF" /* Editors on Windows start files with it. */
enum { TESS_NESTING_MAX = 64, TESS_LITERALS_MAX = 1000000 };

typedef enum {
    TESS_LITERAL_NIL,
    TESS_LITERAL_BOOLEAN,
    TESS_LITERAL_NUMBER,
    TESS_LITERAL_STRING,
    TESS_LITERAL_LIST,
    TESS_LITERAL_HASH,
} tess_literal_kind;

typedef struct tess_literal {
    tess_literal_kind kind;
    tess_slice text; /* As Ruby's to_s gives it, so a number is in decimal. A NUL follows it. */
    tess_slice key;  /* In an item of a hash. */
    const struct tess_literal *items;
    size_t n_items;
} tess_literal;

typedef struct {
    const char *command;  /* NULL at the end of the input. */
    const char *variable; /* The t of `t = get_table 'x'`, or NULL. */
    const char *receiver; /* The t of `t.scan`, or NULL. */
    const tess_literal *args;
    size_t n_args;
    size_t line;            /* Where it starts, counting from 1. */
    bool has_bare_argument; /* A word follows the command. Set even on a syntax error. */
} tess_statement;

typedef struct tess_line_source tess_line_source;
struct tess_line_source { /* The first member of each implementation. */
    /* Appends a line to `text`, or nothing at the end. `continuing`: a statement is unfinished. */
    TESS_CHECKED tess_status (*read)(tess_line_source *source, bool continuing, tess_buf *text);
    void (*close)(tess_line_source *source); /* Frees it. */
};

/* Where a syntax error is. Lines and columns count from 1. */
typedef struct {
    size_t line, column;
    tess_slice before, after; /* The text of that line, on either side. */
} tess_position;

typedef struct tess_parser tess_parser;
tess_parser *tess_parser_new(tess_line_source *source); /* Borrows `source`. */
void tess_parser_free(tess_parser *parser);
/* A syntax error is TESS_INVALID, and sets *where. Any other failure is the source's. */
TESS_CHECKED tess_status tess_parser_next(tess_parser *parser, tess_statement *out,
                                          tess_position *where);
void tess_parser_skip_line(tess_parser *parser); /* Drops what is left of the last line read. */
