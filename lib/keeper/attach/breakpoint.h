/* Sends a traced thread SIGURG when it next comes to an address.
 *
 * It is a hardware breakpoint of perf_event_open's, so it changes nothing in the process and ends
 * with its descriptor. One of ptrace's would outlive a tracer that is killed, and kill the thread.
 */
#ifndef MP_KEEPER_ATTACH_BREAKPOINT_H
#define MP_KEEPER_ATTACH_BREAKPOINT_H

#include <stdint.h>
#include <sys/types.h>

/* -1 if the system allows none, or if the thread would notice the signal. */
int mp_breakpoint_open(pid_t tid, uint64_t address);

/* For one signal. */
void mp_breakpoint_arm(int fd);
void mp_breakpoint_disarm(int fd);

#endif
