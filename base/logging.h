/* A server's diary on stderr: one line per event, with control characters escaped, so that no
 * user's text can forge a line. Any thread may call. */
#pragma once

#include "base/status.h"

void tess_info(const char *fmt, ...) TESS_PRINTF(1);
void tess_warn(const char *fmt, ...) TESS_PRINTF(1);
/* Consumes `status`, and warns of it if it is a failure. Returns whether it was a success. */
bool tess_report(tess_status status, const char *fmt, ...) TESS_PRINTF(2);
