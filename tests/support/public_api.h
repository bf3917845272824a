/* Assertions on what libtessera's calls return. Both consume the error. */
#pragma once

#include "client/embed.h"
#include "support/test.h"

#define assert_done(call) assert_ok(tess_status_of(call))
#define assert_error(call, code, text) assert_fails(tess_status_of(call), (tess_code)(code), text)
