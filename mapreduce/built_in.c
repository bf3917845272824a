#include <glib.h>

#include "base/text.h"
#include "mapreduce/mapreduce.h"

const tessera_job *const *tess_built_in_jobs(void) {
    static const tessera_job *const jobs[] = {&tess_wordcount, NULL};
    return jobs;
}

tess_status tess_find_job(const tessera_job *const *jobs, const char *name,
                          const tessera_job **out) {
    g_autofree char *shown = tess_escaped(tess_str(name));
    g_autoptr(GString) known = g_string_new(NULL);
    for (; (*out = *jobs); jobs++) {
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", (*out)->name);
        if (strcmp((*out)->name, name) != 0) continue;
        if ((*out)->api_version == TESSERA_JOB_API_VERSION) return TESS_SUCCESS;
        return tess_error(TESS_INVALID, "job %s is for version %u of the job API, not %d", shown,
                          (*out)->api_version, TESSERA_JOB_API_VERSION);
    }
    return tess_error(TESS_INVALID, "unknown job \"%s\": use %s", shown, known->str);
}
