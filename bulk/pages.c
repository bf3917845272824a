#include "bulk/pages.h"

#include <glib.h>
#include <sys/mman.h>

void *tess_pages_new(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) g_error("no memory for %zu bytes", bytes);
    (void)madvise(pages, bytes, MADV_HUGEPAGE);
    return pages;
}

void tess_pages_free(void *pages, size_t bytes) {
    munmap(pages, bytes);
}
