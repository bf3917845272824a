/* HBase's named filters, in terms of ours. filter_text.c has the grammar that joins them. */
#pragma once

#include <glib.h>

#include "client/filter_build.h"

typedef enum { /* Each is the letter that stands for it in a signature. */
               TESS_ARG_STRING = 's',
               TESS_ARG_NUMBER = 'n',
               TESS_ARG_BOOLEAN = 'b',
               TESS_ARG_OPERATOR = 'o',
} tess_hbase_arg_type;

/* An operator is the set of outcomes that it accepts. */
enum { TESS_BELOW = 1, TESS_SAME = 2, TESS_ABOVE = 4 };

typedef struct {
    tess_hbase_arg_type type;
    size_t offset; /* In the text. */
    tess_slice string;
    uint64_t number; /* Also a boolean, or an operator. */
} tess_hbase_arg;

typedef struct {
    tess_slice name;
    const tess_hbase_arg *args;
    size_t n_args;
    /* Gains the filters that must follow all others, since they drop cells that others may test. */
    GPtrArray *last;
    size_t blame; /* The name's offset; a failure may move it to an argument's. */
} tess_hbase_call;

/* `of_key` says whether the filter looks at nothing but a row's key. */
TESS_CHECKED tess_status tess_hbase_filter(tess_hbase_call *call, tessera_filter **out,
                                           bool *of_key);
