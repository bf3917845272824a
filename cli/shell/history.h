/* The lines typed in earlier shells, kept in ~/.tessera_history, which only its owner may read.
 * Each line is appended as it is typed, so shells that run at once lose none. History is a
 * convenience: when the file cannot be used, the shell goes on without it. */
#pragma once

#include <histedit.h>

typedef struct {
    History *lines;
    int fd; /* Or -1. */
} tess_history;

tess_history tess_history_open(void);
void tess_history_add(tess_history *past, const char *line);
void tess_history_close(tess_history *past);
