/* The sorter's memory: pairs are appended, and then read back in order, stably. */
#pragma once

#include "bulk/bulk.h"

typedef struct tess_sort_buffer tess_sort_buffer;

/* Only as much of the capacity as is used becomes resident. */
tess_sort_buffer *tess_sort_buffer_new(size_t capacity_bytes);
void tess_sort_buffer_free(tess_sort_buffer *buffer); /* Accepts NULL. */

TESS_CHECKED bool tess_sort_buffer_add(tess_sort_buffer *buffer, tess_pair pair); /* If it fits. */
bool tess_sort_buffer_is_empty(const tess_sort_buffer *buffer);
/* The stream borrows the buffer. Freeing the stream empties the buffer for reuse. */
tess_pairs *tess_sort_buffer_sort(tess_sort_buffer *buffer);
