/* Where the shell's lines come from: a script, or a person at a terminal. */
#pragma once

#include "cli/shell/shell.h"

/* A NULL `path` is standard input. */
TESS_CHECKED tess_status tess_script_open(const char *path, tess_line_source **out);
/* Edits lines on the terminal, with history and completion. Ctrl-C makes a read TESS_CANCELLED.
 * Borrows `shell`. */
TESS_CHECKED tess_status tess_editor_open(tess_shell *shell, tess_line_source **out);

typedef struct {
    GPtrArray *candidates; /* Whole words, in order. The caller frees the array. */
    size_t typed_len;      /* How much of each of them is there already. */
    char opener, closer;   /* Go before the word, and after it once it is whole; 0 is none. */
} tess_completion;
/* What could go on from `line`, the text before the cursor. */
tess_completion tess_complete(tess_shell *shell, const char *line);
