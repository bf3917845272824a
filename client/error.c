#include <glib.h>

#include "client/embed.h"

struct tessera_error {
    tess_status status;
};

tessera_error *tess_error_of(tess_status status) {
    if (tess_ok(status)) return NULL;
    if (status.code == TESS_FENCED || status.code == TESS_MOVED) status.code = TESS_UNAVAILABLE;
    tessera_error *error = g_new(tessera_error, 1);
    error->status = status;
    return error;
}

tess_status tess_status_of(tessera_error *error) {
    tess_status status = error ? error->status : TESS_SUCCESS;
    g_free(error);
    return status;
}

tessera_code tessera_error_code(const tessera_error *error) {
    return error ? (tessera_code)error->status.code : TESSERA_OK;
}

const char *tessera_error_message(const tessera_error *error) {
    return error ? error->status.msg : "";
}

void tessera_error_free(tessera_error *error) {
    tess_status_free(tess_status_of(error));
}
