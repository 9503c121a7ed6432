/* Keeps allocating whatever becomes of its capture. */
#include "include/mp/capture.h"
#include "tests/programs/host.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void steady(void)
{
    leak(FIRST, 1);
    churn(100000);
    await_test("half");
    churn(200000);
    leak(SECOND, 1);
    await_test("done");
}

/* Runs a command for which file systems seem to lack fallocate, or shared mappings. */
static void without(void)
{
    bool mappings = strcmp(arguments[2], "mmap") == 0;
    unsigned low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, mappings ? SYS_mmap : SYS_fallocate, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3]) + low_half),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MAP_SHARED, 0, mappings),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (mappings ? ENODEV : EOPNOTSUPP)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){COUNT(filter), filter}) == 0);
    REQUIRE(execvp(arguments[3], arguments + 3) == 0);
}

static void on_trapped_call(int number)
{
    (void)number;
    close(dup(STDIN_FILENO));
    execl("missing", "missing", NULL);
    if (strcmp(arguments[2], "exit") == 0)
        _exit(0);
}

/* As in a sandbox, opening a file leads to a signal handler. A mark has us open one. */
static void trapping(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    leak(FIRST, 1);
    signal(SIGSYS, on_trapped_call);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                  &(struct sock_fprog){COUNT(filter), filter}) == 0);
    mp_capture_mark("trapped");
    leak(SECOND, 1);
}

/* Under an address-space limit. It allocates from new places once nothing more can be mapped. */
static void exhausts_memory(void)
{
    leak(FIRST, 1);
    void *spare = allocate(100000);
    leak(1, 1);
    for (size_t size = 1 << 20; size >= 4096; size /= 2)
        while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
            ;
    free(spare);
    REQUIRE(!malloc(1 << 20) && errno == ENOMEM);
    churn(100000);
    leak(SECOND, 1);
    say("done");
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(steady), SCENARIO(without), SCENARIO(exhausts_memory),
                                   SCENARIO(trapping)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
