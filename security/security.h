/* security/ decides who gets in. In local mode that is the server's own OS user and nobody else:
 * through the port, because the kernel says who owns each connection, and through the file system,
 * because data directories are private. */
#pragma once

#include <sys/socket.h>
#include <sys/types.h>

#include "base/status.h"

bool tess_is_loopback(const struct sockaddr *address);

/* Who owns the other end of a loopback TCP connection. Fails if that end has already closed. */
TESS_CHECKED tess_status tess_peer_uid(int fd, uid_t *uid);

/* Makes `path` a private directory, if need be with its parents, and locks it against other servers
 * until *lock_fd is closed or the process ends. It must be empty, or have served `role` before. */
TESS_CHECKED tess_status tess_claim_data_dir(const char *path, const char *role, int *lock_fd);
