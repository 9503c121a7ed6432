/* What the search_* programs share. A block's size says what a search must make of it. */
#ifndef MP_TESTS_SEARCH_H
#define MP_TESTS_SEARCH_H

#include "host.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* With LARGE added they say the same. */
enum { LOST = 201, INDIRECT, POSSIBLE, REACHABLE, LARGE = 1 << 20 };

#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static inline void **block(size_t size)
{
    void **made = calloc(1, size);
    REQUIRE(made);
    ESCAPE(made);
#ifdef __clang_analyzer__ /* these programs leak on purpose */
    static void *volatile latest;
    latest = made;
#endif
    return made;
}

/* Stale copies of a pointer would hide a leak from any tool. */
static NOINLINE void wipe_stack(void)
{
    char used[16 << 10];
    memset(used, 0, sizeof used);
    ESCAPE(used);
}

/* Loses a list of so many blocks. */
static NOINLINE void lose_list(int length)
{
    for (void **at = block(LOST); --length; at = *at)
        *at = block(INDIRECT);
}

static inline void lose(int length)
{
    lose_list(length);
    wipe_stack();
}

/* Has one system call fail, or kill, in this process and its descendants. */
static inline void forbid(unsigned call, unsigned verdict)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(steps), steps}) ==
                0);
}

#endif
