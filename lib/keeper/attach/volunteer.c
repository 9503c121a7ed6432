#include "lib/keeper/attach/volunteer.h"

#include "lib/base/os.h"
#include "lib/keeper/death.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum { MOST_PARTS = 64, PERIOD_MS = 100 };

static bool send_variables(char *const *variables, int fd, pid_t mprun)
{
    char number[MP_DECIMAL_MAX];
    mp_put_decimal(number, (uint64_t)mprun);
    struct iovec parts[MOST_PARTS] = {{number, strlen(number) + 1}};
    size_t count = 1;
    for (; count < MOST_PARTS && *variables; variables++)
        parts[count++] = (struct iovec){*variables, strlen(*variables) + 1};
    return sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, MSG_NOSIGNAL) > 0;
}

/* A child of the volunteer may keep the socket open after its death. */
static bool hear_result(uint32_t pid, int fd, uint8_t *result)
{
    while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, PERIOD_MS) == 0)
        if (mp_pid_has_ended(pid, -1))
            return false;
    return recv(fd, result, 1, 0) == 1;
}

void mp_volunteer_ask(mp_injection *injection, int fd, pid_t mprun)
{
    uint8_t result = MP_ATTACH_DONE;
    if (injection->request == MP_DETACH) {
        send(fd, "", 1, MSG_NOSIGNAL);
    } else if (!send_variables(injection->variables, fd, mprun) ||
               !hear_result(injection->pid, fd, &result)) {
        injection->outcome = MP_INJECTION_TOO_LATE;
        return;
    }
    injection->outcome = result == MP_ATTACH_DONE ? MP_INJECTED : MP_INJECTION_REFUSED;
    snprintf(injection->why, sizeof injection->why, "%s",
             result == MP_ATTACH_BUSY      ? "it is being recorded already; end that capture first"
             : result == MP_ATTACH_NO_FILE ? "it cannot open the capture; choose another output"
                                           : "these options, or those of the mprun that started "
                                             "it, leave it out; see --only and --no-children");
}
