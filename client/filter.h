/* What the rest of the client needs of a tessera_filter. */
#pragma once

#include "base/slice.h"
#include "client/tessera.h"

/* The packed form, lent for the filter's life and empty for NULL; or why the filter is bad. */
TESS_CHECKED tess_status tess_filter_packed(const tessera_filter *filter, tess_slice *out);
