/* The examples give up at the first error. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <tessera.h>

static inline void check(tessera_error *error) {
    if (!error) return;
    fprintf(stderr, "%s\n", tessera_error_message(error));
    tessera_error_free(error);
    exit(EXIT_FAILURE);
}
