/* Constructors that the filter files share, beyond the public ones. */
#pragma once

#include "client/tessera.h"
#include "proto/filter.h"

/* Takes ownership of the node's `n_members` members. A mistake is kept in the result. */
tessera_filter *tess_filter_new(tess_filter_node node, tessera_filter *const *members);

tessera_filter *tess_filter_within(tess_field field, tess_range range);
tessera_filter *tess_filter_equal_to(tess_field field, tess_slice bytes);
tessera_filter *tess_filter_starting_with(tess_field field, tess_slice prefix);
tessera_filter *tess_filter_matching(tess_field field, tess_slice pattern, unsigned flags);

tessera_filter *tess_filter_both(tessera_filter *first, tessera_filter *second);
tessera_filter *tess_filter_either(tessera_filter *first, tessera_filter *second);
