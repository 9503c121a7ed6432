/* Spends most of its time in a restartable sequence, until its input ends. */
#include "host.h"

#include <poll.h>
#include <sys/prctl.h>

#if defined __x86_64__ && defined __LP64__ && __has_include(<sys/rseq.h>)

#include <sys/rseq.h>

/* The kernel clears the word when it finds the thread outside, and otherwise aborts. */
static NOINLINE bool run_sequence(void)
{
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    long left = 100000;
    __asm__ volatile(".pushsection .data; .balign 32; 0: .quad 0, 1f, 2f - 1f, 3f; .popsection\n"
                     "lea 0b(%%rip), %%rax; mov %%rax, %1\n"
                     "1: cmpq $0, %1; je 2f; dec %0; jnz 1b\n"
                     "2: jmp 4f; .long %c2\n"
                     "3: xor %0, %0\n"
                     "4:"
                     : "+r"(left), "+m"(area->rseq_cs)
                     : "i"(RSEQ_SIG)
                     : "rax", "cc");
    return !left;
}

#else

static bool run_sequence(void)
{
    return true;
}

#endif

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    say("ready");
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0) {
        REQUIRE(run_sequence());
        for (int i = 0; i < 30000; i++)
            __asm__ volatile("");
    }
    return 0;
}
