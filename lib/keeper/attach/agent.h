/* The process that attaches to a target and its descendants for mprun, and detaches in the end.
 *
 * It is apart from mprun so that the keeper can answer the target meanwhile, and so that a kill of
 * mprun interrupts no step: the agent finishes that, and then detaches. */
#ifndef MP_KEEPER_ATTACH_AGENT_H
#define MP_KEEPER_ATTACH_AGENT_H

#include "lib/keeper/attach/inject.h"
#include "lib/session/run.h"

typedef enum {
    MP_AGENT_SILENT,
    MP_AGENT_REFUSED,      /* the target cannot be recorded, and the agent ends */
    MP_AGENT_OMITTED,      /* a descendant cannot */
    MP_AGENT_READY,        /* all that were running are attached to */
    MP_AGENT_ENOUGH,       /* a volunteer asks for the window's end */
    MP_AGENT_STILL_HOOKED, /* a process could not be detached from */
    MP_AGENT_ENDED
} mp_agent_news;

typedef struct {
    mp_agent_news news;
    uint32_t pid;
    uint32_t count; /* with MP_AGENT_READY, of the processes that are recorded */
    char why[MP_INJECTION_TEXT_MAX];
} mp_agent_report;

typedef struct {
    uint32_t target;
    bool takes_children;
    uint64_t start_above; /* it first waits until one of them has more RSS than this */
    mp_run run;
    const char *library;
    char *const *variables; /* the settings */
    int volunteer_fd;       /* the socket of volunteer.h, or else 0 */
} mp_agent_orders;

typedef struct {
    pid_t pid;
    int fd; /* readable when there is news */
} mp_agent;

/* All signals must be blocked. False, with errno, if it cannot be started. */
bool mp_agent_start(mp_agent *agent, const mp_agent_orders *orders);

/* Does not wait. After MP_AGENT_ENDED the agent is gone, and needs no clean-up. */
mp_agent_report mp_agent_hear(mp_agent *agent);

/* Names a process to detach from. It may no longer be a descendant. */
void mp_agent_mention(const mp_agent *agent, uint32_t pid);

/* Has it detach from all, and end. */
void mp_agent_dismiss(const mp_agent *agent);

#endif
