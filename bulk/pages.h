/* Memory for tables of a budget's size. It is zeroed, becomes resident only as far as it is used,
 * and goes back to the system when freed, whatever the allocator would keep. It asks for huge
 * pages, since random access to small ones spends much of its time translating addresses. */
#pragma once

#include <stddef.h>

void *tess_pages_new(size_t bytes); /* Aborts if there is no address space. */
void tess_pages_free(void *pages, size_t bytes);
