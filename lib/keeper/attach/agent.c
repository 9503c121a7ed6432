#include "lib/keeper/attach/agent.h"

#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/base/os.h"
#include "lib/keeper/attach/layout.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/attach/volunteer.h"
#include "lib/keeper/death.h"
#include "lib/keeper/running/tasks.h"
#include "lib/tail/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* Looking for new processes takes at most one part in SHARE of the time. */
enum { PERIOD_MS = 100, SHARE = 100, MILLISECOND = 1000000, MOST_VARIABLES = 60 };
enum { MPRUN_FD = 3, VOLUNTEER_FD };

typedef struct {
    uint32_t pid;
    uint64_t start;   /* tells it from a later process of that number */
    uint64_t program; /* tells it from what it was before an exec */
    bool is_settled;  /* that program has been attached to, or never will be */
} relative;

typedef struct {
    const mp_agent_orders *orders;
    pid_t mprun;
    MP_VECTOR(relative) family; /* parents come before their children */
    uint32_t parent;            /* whose children are being listed */
    uint32_t recorded;
} agent_state;

static void report(mp_agent_news news, uint32_t pid, uint32_t count, const char *why)
{
    mp_agent_report message = {news, pid, count, ""};
    snprintf(message.why, sizeof message.why, "%s", why);
    send(MPRUN_FD, &message, sizeof message, MSG_NOSIGNAL);
}

/* The kernel gives each program other addresses. */
static uint64_t program_of(uint32_t pid)
{
    char path[MP_PROC_PATH_MAX], vector[1024];
    return mp_hash(vector, mp_os_read_text(mp_proc_path(path, pid, "auxv"), vector, sizeof vector));
}

static void add_relative(agent_state *agent, uint32_t pid)
{
    for (size_t i = 0; i < agent->family.count; i++)
        if (agent->family.items[i].pid == pid)
            return;
    if ((pid_t)pid != agent->mprun)
        (void)MP_PUSH(NULL, agent->family,
                      ((relative){.pid = pid, .start = mp_pid_start_ticks(pid)}));
}

static bool add_children_of_thread(void *context, uint32_t tid)
{
    agent_state *agent = context;
    char path[MP_PROC_PATH_MAX], *word = NULL;
    snprintf(path, sizeof path, "/proc/%u/task/%u/children", agent->parent, tid);
    FILE *children = fopen(path, "re");
    for (size_t room = 0; children && getdelim(&word, &room, ' ', children) > 0;)
        add_relative(agent, (uint32_t)mp_parse_decimal(word, NULL));
    free(word);
    if (children)
        fclose(children);
    return true;
}

static void add_children(agent_state *agent, uint32_t pid)
{
    agent->parent = pid;
    if (agent->orders->takes_children)
        mp_tasks_visit(pid, add_children_of_thread, agent);
}

static void forget_the_dead(agent_state *agent)
{
    size_t kept = 0;
    for (size_t i = 0; i < agent->family.count; i++) {
        const relative *one = &agent->family.items[i];
        if (mp_pid_start_ticks(one->pid) == one->start && !mp_pid_has_ended(one->pid, -1))
            agent->family.items[kept++] = *one;
    }
    agent->family.count = kept;
}

static mp_injection ask(const agent_state *agent, uint32_t pid, mp_attach_request request)
{
    const mp_agent_orders *orders = agent->orders;
    /* The process knows others by the numbers of its own namespace, where mprun may have none. */
    mp_run run = orders->run;
    run.first_pid = pid == orders->target ? mp_status_number(pid, "NSpid") : 0;
    run.keeper_pid = mp_shares_namespace(pid, "pid") ? run.keeper_pid : 0;
    run.keeper_makes_files = !mp_shares_files(pid);
    char shared[sizeof MP_RUN_VARIABLE + MP_RUN_TEXT_MAX];
    mp_run_format(&run, stpcpy(shared, MP_RUN_VARIABLE "="));
    char *variables[MOST_VARIABLES + 2] = {shared};
    for (size_t i = 0; i < MOST_VARIABLES && orders->variables[i]; i++)
        variables[i + 1] = orders->variables[i];
    mp_injection injection = {pid, request, variables, .library = orders->library};
    if (!orders->volunteer_fd)
        mp_inject(&injection);
    else if (pid == orders->target)
        mp_volunteer_ask(&injection, VOLUNTEER_FD, agent->mprun);
    else
        injection = (mp_injection){.outcome = MP_INJECTION_REFUSED,
                                   .why = "it is no fork of the tracked block; run the whole "
                                          "program under mprun"};
    return injection;
}

/* False if mprun has had enough first. */
static bool await_size(agent_state *agent)
{
    const mp_agent_orders *orders = agent->orders;
    bool is_due = !orders->start_above;
    while (!is_due && !mp_pid_has_ended(orders->target, -1)) {
        add_relative(agent, orders->target);
        for (size_t i = 0; i < agent->family.count; i++) {
            uint32_t pid = agent->family.items[i].pid;
            is_due |= mp_status_number(pid, "VmRSS") > orders->start_above / 1024;
            add_children(agent, pid);
        }
        agent->family.count = 0;
        if (!is_due && poll(&(struct pollfd){MPRUN_FD, POLLIN, 0}, 1, PERIOD_MS) != 0)
            return false;
    }
    return true;
}

/* False if the target itself refuses. */
static bool attach_to_all(agent_state *agent)
{
    add_relative(agent, agent->orders->target);
    for (size_t i = 0; i < agent->family.count; i++) {
        relative *one = &agent->family.items[i];
        one->program = program_of(one->pid);
        mp_injection done = ask(agent, one->pid, MP_ATTACH);
        one->is_settled = done.outcome != MP_INJECTION_TOO_LATE;
        agent->recorded += done.outcome == MP_INJECTED;
        if (i == 0 && done.outcome >= MP_INJECTION_TOO_LATE) {
            report(MP_AGENT_REFUSED, one->pid, 0,
                   done.outcome == MP_INJECTION_REFUSED ? done.why : "it has ended");
            return false;
        }
        if (done.outcome == MP_INJECTION_REFUSED)
            report(MP_AGENT_OMITTED, one->pid, 0, done.why);
        /* Only now, so that a child is either in this list or has inherited the hooks. */
        add_children(agent, one->pid);
    }
    return true;
}

/* The descendants that it has already are no part of its window, and nobody misses them. */
static bool attach_to_volunteer(agent_state *agent)
{
    add_relative(agent, agent->orders->target);
    for (size_t i = 0; i < agent->family.count; i++) {
        relative *one = &agent->family.items[i];
        one->program = program_of(one->pid);
        one->is_settled = true;
        add_children(agent, one->pid);
    }
    mp_injection done = ask(agent, agent->orders->target, MP_ATTACH);
    if (done.outcome != MP_INJECTED)
        report(MP_AGENT_REFUSED, agent->orders->target, 0,
               done.outcome == MP_INJECTION_REFUSED ? done.why : "it has ended");
    return done.outcome == MP_INJECTED;
}

static bool has_hooks(uint32_t pid)
{
    mp_layout layout;
    bool found = mp_layout_read(&layout, pid) == 0 && layout.hooks;
    mp_layout_free(&layout);
    return found;
}

/* A fork inherits the hooks, and an exec drops them. A program is left alone until it has been seen
 * twice, since most that a server runs are over at once. */
static void attach_to_new_programs(agent_state *agent)
{
    forget_the_dead(agent);
    for (size_t i = 0; i < agent->family.count; i++) {
        relative *one = &agent->family.items[i];
        uint64_t program = program_of(one->pid);
        bool is_due = program == one->program && !one->is_settled;
        one->is_settled = program == one->program;
        one->program = program;
        if (is_due && !has_hooks(one->pid)) {
            mp_injection done = ask(agent, one->pid, MP_ATTACH);
            if (done.outcome == MP_INJECTION_REFUSED)
                report(MP_AGENT_OMITTED, one->pid, 0, done.why);
        }
        add_children(agent, one->pid);
    }
}

/* Until mprun has dismissed the agent, or has died. */
static void stand_by(agent_state *agent)
{
    struct pollfd heard[] = {{MPRUN_FD, POLLIN, 0},
                             {agent->orders->volunteer_fd ? VOLUNTEER_FD : -1, POLLIN, 0}};
    for (int wait_ms = PERIOD_MS;;) {
        uint32_t pid;
        if (poll(heard, 2, wait_ms) == 0) {
            struct timespec before, after;
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
            attach_to_new_programs(agent);
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
            uint64_t spent = mp_nanoseconds_in(after) - mp_nanoseconds_in(before);
            wait_ms = (int)MP_HIGHER(PERIOD_MS, spent * SHARE / MILLISECOND);
        } else if (heard[1].revents) {
            recv(VOLUNTEER_FD, &pid, sizeof pid, 0);
            heard[1].fd = -1;
            report(MP_AGENT_ENOUGH, agent->orders->target, 0, "");
        } else if (recv(MPRUN_FD, &pid, sizeof pid, 0) == sizeof pid) {
            add_relative(agent, pid);
        } else {
            return;
        }
    }
}

static void detach_from_all(agent_state *agent)
{
    forget_the_dead(agent);
    for (size_t i = 0; i < agent->family.count; i++) {
        uint32_t pid = agent->family.items[i].pid;
        mp_injection done = ask(agent, pid, MP_DETACH);
        if (done.outcome == MP_INJECTION_REFUSED && has_hooks(pid))
            report(MP_AGENT_STILL_HOOKED, pid, 0, done.why);
        add_children(agent, pid);
    }
}

/* It holds nothing of mprun's open, so that pipes close and the keeper's sockets die with mprun. */
static _Noreturn void serve(const mp_agent_orders *orders, pid_t mprun, int fd)
{
    setsid();
    prctl(PR_SET_NAME, "mp-agent");
    int volunteer = fcntl(orders->volunteer_fd, F_DUPFD, VOLUNTEER_FD + 1);
    dup2(fd, MPRUN_FD);
    dup2(volunteer, VOLUNTEER_FD);
    closefrom(orders->volunteer_fd ? VOLUNTEER_FD + 1 : VOLUNTEER_FD);
    int nothing = open("/dev/null", O_RDWR);
    for (int standard = 0; standard < MPRUN_FD; standard++)
        dup2(nothing, standard);
    agent_state agent = {.orders = orders, .mprun = mprun};
    if (orders->volunteer_fd && attach_to_volunteer(&agent)) {
        report(MP_AGENT_READY, orders->target, 1, "");
        stand_by(&agent);
        ask(&agent, orders->target, MP_DETACH);
    } else if (!orders->volunteer_fd && await_size(&agent) && attach_to_all(&agent)) {
        report(MP_AGENT_READY, orders->target, agent.recorded, "");
        stand_by(&agent);
        detach_from_all(&agent);
    }
    _exit(0);
}

bool mp_agent_start(mp_agent *agent, const mp_agent_orders *orders)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    pid_t mprun = getpid();
    *agent = (mp_agent){fork(), ends[0]};
    if (agent->pid == 0)
        serve(orders, mprun, ends[1]);
    int error = errno;
    close(ends[1]);
    if (agent->pid < 0)
        close(ends[0]);
    errno = error;
    return agent->pid > 0;
}

mp_agent_report mp_agent_hear(mp_agent *agent)
{
    mp_agent_report message;
    ssize_t size = agent->fd < 0 ? 0 : recv(agent->fd, &message, sizeof message, MSG_DONTWAIT);
    if (size == sizeof message)
        return message;
    if (size < 0 && errno == EAGAIN)
        return (mp_agent_report){.news = MP_AGENT_SILENT};
    if (agent->fd >= 0) {
        close(agent->fd);
        waitpid(agent->pid, NULL, 0);
    }
    agent->fd = -1;
    return (mp_agent_report){.news = MP_AGENT_ENDED};
}

void mp_agent_mention(const mp_agent *agent, uint32_t pid)
{
    send(agent->fd, &pid, sizeof pid, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void mp_agent_dismiss(const mp_agent *agent)
{
    shutdown(agent->fd, SHUT_WR);
}
