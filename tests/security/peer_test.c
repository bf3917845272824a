#include <netinet/in.h>
#include <unistd.h>

#include "security/security.h"
#include "support/test.h"

static void connect_pair(int *client, int *accepted) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    *client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(*client, (struct sockaddr *)&address, size), 0);
    *accepted = accept(listener, NULL, NULL);
    close(listener);
}

static void the_kernel_names_the_owner_of_a_connection(void **state) {
    int client, accepted;
    uid_t uid = geteuid() + 1;
    connect_pair(&client, &accepted);
    assert_ok(tess_peer_uid(accepted, &uid));
    assert_int_equal(uid, geteuid());
    close(client);
    close(accepted);
}

/* Such a socket has no owner any more, and the kernel would call it root's. */
static void a_peer_that_sends_and_closes_at_once_has_no_owner(void **state) {
    int client, accepted;
    uid_t uid;
    connect_pair(&client, &accepted);
    assert_int_equal(write(client, "request", 7), 7);
    close(client);
    assert_fails(tess_peer_uid(accepted, &uid), TESS_UNAVAILABLE, "closed");
    close(accepted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernel_names_the_owner_of_a_connection),
        cmocka_unit_test(a_peer_that_sends_and_closes_at_once_has_no_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
