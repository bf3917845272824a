/* Cuts lines into the parser's tokens. The first failure sticks, and every token after it is
 * TESS_TOKEN_END, so the parser need look only once. */
#pragma once

#include "base/arena.h"
#include "cli/shell/syntax.h"

/* Ends each refusal of Ruby that the shell does not run. */
#define TESS_NOT_RUBY "this shell runs commands with literal arguments, not other Ruby"

typedef enum { /* Below these, a token of one character is that character. */
               TESS_TOKEN_END = 256,
               TESS_TOKEN_WORD,
               TESS_TOKEN_STRING,
               TESS_TOKEN_NUMBER,
               TESS_TOKEN_ARROW,
} tess_token_kind;

typedef struct {
    int kind;
    size_t offset;   /* In the lexer's text. */
    tess_slice text; /* Of a word, string or number: in the arena, with a NUL after it. */
} tess_token;

typedef struct {
    tess_line_source *source;
    tess_arena *arena;
    tess_buf text; /* The lines that the statement has touched. Each ends with a newline. */
    size_t at;     /* The next byte of `text`. */
    size_t lines_read;
    bool continuing; /* Whether the statement has a token yet. */
    tess_buf scratch;
    tess_status failure;
    size_t failure_offset;
} tess_lexer;

void tess_lexer_init(tess_lexer *lexer, tess_line_source *source);
void tess_lexer_destroy(tess_lexer *lexer);
void tess_lexer_start_statement(tess_lexer *lexer); /* Frees the tokens of the one before. */
tess_token tess_lexer_next(tess_lexer *lexer);
void tess_lexer_fail(tess_lexer *lexer, size_t offset, tess_status failure); /* Consumes it. */
/* Hands over the failure, if any, and forgets it. */
TESS_CHECKED tess_status tess_lexer_take_failure(tess_lexer *lexer, tess_position *where);
