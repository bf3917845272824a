/* Random filters, and what they mean: each maps a whole list of cells to another, as plainly as can
 * be. It shares no logic with the evaluator, and matches patterns with PCRE instead of RE2. */
#pragma once

#include "filters/table.h"

typedef struct {
    tess_cell cell;
    size_t position; /* In the stored row. */
    bool key_only;
} model_cell;

typedef struct model model;

/* Bigtable's filters copy cells, and HBase's keep state between rows. Neither has the other's. */
typedef enum { BIGTABLE, HBASE } dialect;

tess_slice random_word(GRand *random); /* Short, and from few enough that they often meet. */
model *model_random(GRand *random, dialect which);
void model_free(model *m);
tessera_filter *model_filter(const model *m);
/* Gives a new array of model_cell. Rows must be given in the order of the scan. */
GArray *model_apply(model *m, tess_slice key, const GArray *cells);
