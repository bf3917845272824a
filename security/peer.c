/* Asks the kernel, through sock_diag, who owns one exact TCP connection. */
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "security/security.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

bool tess_is_loopback(const struct sockaddr *address) {
    const socket_address *as = (const socket_address *)address;
    if (address->sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&as->v6.sin6_addr);
    return address->sa_family == AF_INET &&
           ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static void describe_end(const socket_address *end, __be16 *port, __be32 address[4]) {
    if (end->any.sa_family == AF_INET) {
        *port = end->v4.sin_port;
        address[0] = end->v4.sin_addr.s_addr;
    } else {
        *port = end->v6.sin6_port;
        memcpy(address, &end->v6.sin6_addr, sizeof end->v6.sin6_addr);
    }
}

static tess_status look_up(const struct inet_diag_req_v2 *wanted, struct inet_diag_msg *found) {
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } query = {{.nlmsg_len = sizeof query,
                .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                .nlmsg_flags = NLM_F_REQUEST},
               *wanted};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = {0};

    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0) return tess_errno(errno, "opening sock_diag");
    ssize_t got = send(fd, &query, sizeof query, 0) < 0 ? -1 : recv(fd, &answer, sizeof answer, 0);
    int error = errno;
    close(fd);
    if (got < 0) return tess_errno(error, "asking sock_diag");
    if (got != sizeof answer || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return tess_error(TESS_NOT_FOUND, "sock_diag does not know the connection");
    *found = answer.body;
    return TESS_SUCCESS;
}

tess_status tess_peer_uid(int fd, uid_t *uid) {
    socket_address ours = {0}, theirs = {0};
    socklen_t our_size = sizeof ours, their_size = sizeof theirs;
    if (getsockname(fd, &ours.any, &our_size) < 0 || getpeername(fd, &theirs.any, &their_size) < 0)
        return tess_error(TESS_UNAVAILABLE, "the peer has closed");

    struct inet_diag_req_v2 wanted = {.sdiag_family = (__u8)ours.any.sa_family,
                                      .sdiag_protocol = IPPROTO_TCP,
                                      .idiag_states = ~0U,
                                      .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    describe_end(&theirs, &wanted.id.idiag_sport, wanted.id.idiag_src);
    describe_end(&ours, &wanted.id.idiag_dport, wanted.id.idiag_dst);
    struct inet_diag_msg found = {0};
    tess_status st = look_up(&wanted, &found);
    if (!tess_ok(st)) return st;
    /* A socket that its owner has closed shows as root's, and a miss may find a listener. */
    if (found.idiag_state != TCP_ESTABLISHED || found.idiag_inode == 0)
        return tess_error(TESS_UNAVAILABLE, "the peer has closed");
    *uid = found.idiag_uid;
    return TESS_SUCCESS;
}
