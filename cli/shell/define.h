/* The two commands that take descriptors. Each makes one change to the catalog: all or nothing. */
#pragma once

#include "cli/shell/shell.h"

TESS_CHECKED tess_status tess_shell_create(tess_shell *shell, const tess_shell_call *call);
TESS_CHECKED tess_status tess_shell_alter(tess_shell *shell, const tess_shell_call *call);
