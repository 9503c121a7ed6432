#include "lib/keeper/attach/machine.h"

#include "lib/base/os.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>

_Static_assert(sizeof(mp_stub_call) == 72, "the stub has its offsets");

#if MP_RAW_OFFSETS

#define STUB(code)                                                                 \
    __asm__(".pushsection .rodata\n .balign 16\n stub_start:\n" code "stub_end:\n" \
            ".popsection")

extern const uint8_t stub_start[] __attribute__((visibility("hidden")));
extern const uint8_t stub_entry[] __attribute__((visibility("hidden")));
extern const uint8_t stub_end[] __attribute__((visibility("hidden")));

const uint8_t *mp_stub_code(size_t *size)
{
    *size = (uintptr_t)stub_end - (uintptr_t)stub_start;
    return stub_start;
}

static uint64_t entry_of(const mp_stub_start *start)
{
    return start->stub + ((uintptr_t)stub_entry - (uintptr_t)stub_start);
}

static bool set_registers(pid_t tid, long set, const void *data, size_t size)
{
    return ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){(void *)data, size}) == 0;
}

static size_t get_registers(pid_t tid, long set, void *data, size_t size)
{
    struct iovec room = {data, size};
    return ptrace(PTRACE_GETREGSET, tid, set, &room) == 0 ? room.iov_len : 0;
}

static struct user_regs_struct general_of(const mp_thread_context *context)
{
    struct user_regs_struct registers;
    _Static_assert(sizeof registers <= sizeof context->general, "they fit");
    memcpy(&registers, context->general, sizeof registers);
    return registers;
}

#ifdef __x86_64__

#include <cpuid.h>

STUB("    endbr64\n"
     "    push %rbx\n push %rbp\n push %rax\n"
     "    mov (%rdi), %rbp\n"
     "    lea 8(%rdi), %rbx\n"
     "1:  mov (%rbx), %rax\n"
     "    mov 8(%rbx), %rdi\n mov 16(%rbx), %rsi\n mov 24(%rbx), %rdx\n"
     "    mov 32(%rbx), %rcx\n mov 40(%rbx), %r8\n mov 48(%rbx), %r9\n"
     "    test %rax, %rax\n jz 3f\n"
     "    cmp $4096, %rax\n jb 2f\n"
     "    mov %rax, %r11\n xor %eax, %eax\n call *%r11\n jmp 3f\n"
     "2:  mov %rcx, %r10\n syscall\n"
     "3:  dec %rbp\n jz 5f\n"
     "    mov %rax, 56(%rbx)\n"
     "    mov 64(%rbx), %rcx\n jrcxz 4f\n mov %rax, (%rcx)\n"
     "4:  add $72, %rbx\n jmp 1b\n"
     "5:  pop %rcx\n pop %rbp\n pop %rbx\n ret\n"
     /* %r12 is the list, and %r13 is __errno_location. */
     "stub_entry:\n"
     "    call *%r13\n mov %rax, %r13\n mov (%rax), %r14d\n"
     "    mov %r12, %rdi\n call stub_start\n"
     "    mov %r14d, (%r13)\n"
     "    mov $39, %eax\n syscall\n mov %eax, %edi\n"  /* getpid */
     "    mov $186, %eax\n syscall\n mov %eax, %esi\n" /* gettid */
     "    mov $23, %edx\n mov $234, %eax\n syscall\n"  /* tgkill, with SIGURG */
     "    push $1 << 22\n mov $1, %edi\n mov %rsp, %rsi\n xor %edx, %edx\n"
     "    mov $8, %r10d\n mov $14, %eax\n syscall\n pop %rax\n" /* unblock it */
     "    mov $15, %eax\n syscall\n");                          /* rt_sigreturn */

/* What the kernel leaves as the result of a call that is to go on. */
enum { RESTART_FIRST = 512, RESTART_UNLESS_HANDLED = 514, RESTART_LAST = 516 };

enum { VECTOR_SET = NT_X86_XSTATE, VECTOR_OFFSET = 1024, SYSCALL_SIZE = 2 };

static bool is_to_restart(const struct user_regs_struct *r)
{
    return (long)r->orig_rax >= 0 && -r->rax >= RESTART_FIRST && -r->rax <= RESTART_LAST;
}

bool mp_context_read(pid_t tid, mp_thread_context *context, const mp_system_call *before,
                     mp_system_call *call)
{
    (void)before;
    struct user_regs_struct r;
    if (get_registers(tid, NT_PRSTATUS, &r, sizeof r) != sizeof r)
        return false;
    /* close has done its work even then. */
    if ((long)r.orig_rax >= 0 && (long)r.rax == -EINTR && r.orig_rax != SYS_close) {
        r.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
        set_registers(tid, NT_PRSTATUS, &r, sizeof r);
    }
    memcpy(context->general, &r, sizeof r);
    context->pc = r.rip;
    context->sp = r.rsp;
    *call = (mp_system_call){(long)r.orig_rax,
                             {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                             r.rsp,
                             r.rip,
                             is_to_restart(&r)};
    return true;
}

enum { SOFTWARE_BYTES = 464, FEATURES_IN_USE = 512, LEAST_XSAVE_SIZE = 576, XSAVE_LEAF = 13 };

/* ptrace gives room for every feature, and sigreturn refuses more than the thread may use. */
static uint32_t size_in_use(const mp_thread_context *context)
{
    uint64_t features;
    memcpy(&features, context->vector + FEATURES_IN_USE, sizeof features);
    uint32_t most = LEAST_XSAVE_SIZE, size, offset, unused[2];
    for (uint32_t feature = 2; feature < 64; feature++)
        if (features >> feature & 1 &&
            __get_cpuid_count(XSAVE_LEAF, feature, &size, &offset, &unused[0], &unused[1]))
            most = offset + size > most ? offset + size : most;
    return most;
}

size_t mp_signal_frame_size(const mp_thread_context *context)
{
    return VECTOR_OFFSET + size_in_use(context) + FP_XSTATE_MAGIC2_SIZE;
}

void mp_signal_frame_fill(uint8_t *frame, uint64_t address, const mp_thread_context *context)
{
    enum { HAS_XSTATE_AND_SS = 7, KEEP_SIGNAL_STACK = SS_ONSTACK | SS_DISABLE };
    struct user_regs_struct r = general_of(context);
    if (is_to_restart(&r)) {
        r.rax = r.orig_rax;
        r.rip -= SYSCALL_SIZE;
    }
    const uint64_t in_order[] = {r.r8,
                                 r.r9,
                                 r.r10,
                                 r.r11,
                                 r.r12,
                                 r.r13,
                                 r.r14,
                                 r.r15,
                                 r.rdi,
                                 r.rsi,
                                 r.rbp,
                                 r.rbx,
                                 r.rdx,
                                 r.rax,
                                 r.rcx,
                                 r.rsp,
                                 r.rip,
                                 r.eflags,
                                 r.cs | r.ss << 48};
    /* The kernel passes over flags for the signal stack that make no sense. */
    ucontext_t saved = {.uc_flags = HAS_XSTATE_AND_SS, .uc_stack.ss_flags = KEEP_SIGNAL_STACK};
    memcpy(saved.uc_mcontext.gregs, in_order, sizeof in_order);
    saved.uc_mcontext.fpregs = (fpregset_t)(address + VECTOR_OFFSET);
    memcpy(&saved.uc_sigmask, &context->signal_mask, sizeof context->signal_mask);
    _Static_assert(sizeof saved <= VECTOR_OFFSET, "it fits");
    memcpy(frame, &saved, sizeof saved);

    uint8_t *vector = frame + VECTOR_OFFSET;
    uint32_t size = size_in_use(context);
    struct _fpx_sw_bytes software = {FP_XSTATE_MAGIC1, size + (uint32_t)FP_XSTATE_MAGIC2_SIZE,
                                     .xstate_size = size};
    memcpy(&software.xstate_bv, context->vector + FEATURES_IN_USE, sizeof software.xstate_bv);
    memcpy(vector, context->vector, size);
    memcpy(vector + SOFTWARE_BYTES, &software, sizeof software);
    memcpy(vector + size, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
}

bool mp_context_divert(pid_t tid, const mp_thread_context *context, const mp_stub_start *start)
{
    enum { DIRECTION_FLAG = 0x400 };
    struct user_regs_struct r = general_of(context);
    r.rip = entry_of(start);
    r.rsp = start->frame;
    r.r12 = start->calls;
    r.r13 = start->errno_location;
    r.orig_rax = UINT64_MAX;
    r.eflags &= ~(uint64_t)DIRECTION_FLAG;
    return set_registers(tid, NT_PRSTATUS, &r, sizeof r);
}

#else

STUB("    hint 34\n" /* bti c */
     "    stp x19, x20, [sp, -32]!\n str x30, [sp, 16]\n"
     "    ldr x20, [x0]\n add x19, x0, 8\n"
     "1:  ldp x8, x0, [x19]\n ldp x1, x2, [x19, 16]\n ldp x3, x4, [x19, 32]\n ldr x5, [x19, 48]\n"
     "    cbnz x8, 6f\n mov x0, 0\n b 3f\n"
     "6:  cmp x8, 4096\n b.lo 2f\n"
     "    blr x8\n b 3f\n"
     "2:  svc 0\n"
     "3:  subs x20, x20, 1\n b.eq 5f\n"
     "    str x0, [x19, 56]\n"
     "    ldr x1, [x19, 64]\n cbz x1, 4f\n str x0, [x1]\n"
     "4:  add x19, x19, 72\n b 1b\n"
     "5:  ldr x30, [sp, 16]\n ldp x19, x20, [sp], 32\n ret\n"
     /* x19 is the list, and x20 is __errno_location. */
     "stub_entry:\n"
     "    blr x20\n mov x20, x0\n ldr w21, [x0]\n"
     "    mov x0, x19\n bl stub_start\n"
     "    str w21, [x20]\n"
     "    mov x8, 178\n svc 0\n mov x1, x0\n" /* gettid */
     "    mov x8, 172\n svc 0\n"              /* getpid */
     "    mov x2, 23\n mov x8, 131\n svc 0\n" /* tgkill, with SIGURG */
     "    mov x0, 1 << 22\n str x0, [sp]\n mov x0, 1\n mov x1, sp\n mov x2, 0\n mov x3, 8\n"
     "    mov x8, 135\n svc 0\n"   /* unblock it */
     "    mov x8, 139\n svc 0\n"); /* rt_sigreturn */

enum { VECTOR_SET = NT_PRFPREG, SVC_SIZE = 4 };

/* The kernel has set a call up to go on before it stops, and has overwritten the first argument of
 * one that fails. So only /proc tells that the thread was blocked, and with which argument. */
bool mp_context_read(pid_t tid, mp_thread_context *context, const mp_system_call *before,
                     mp_system_call *call)
{
    struct user_regs_struct r;
    if (get_registers(tid, NT_PRSTATUS, &r, sizeof r) != sizeof r)
        return false;
    bool is_same = before->number >= 0 && before->sp == r.sp;
    if (is_same && r.pc == before->pc && (long)r.regs[0] == -EINTR && before->number != SYS_close) {
        r.regs[0] = before->arguments[0];
        r.pc -= SVC_SIZE;
        set_registers(tid, NT_PRSTATUS, &r, sizeof r);
    }
    memcpy(context->general, &r, sizeof r);
    context->pc = r.pc;
    context->sp = r.sp;
    *call = *before;
    call->was_blocked = is_same && r.pc + SVC_SIZE == before->pc;
    call->number = call->was_blocked ? before->number : -1;
    return true;
}

size_t mp_signal_frame_size(const mp_thread_context *context)
{
    (void)context;
    return sizeof(siginfo_t) + sizeof(ucontext_t);
}

void mp_signal_frame_fill(uint8_t *frame, uint64_t address, const mp_thread_context *context)
{
    enum { KEEP_SIGNAL_STACK = SS_ONSTACK | SS_DISABLE, VECTOR_MAGIC = 0x46508001 };
    (void)address;
    struct user_regs_struct r = general_of(context);
    struct user_fpsimd_struct vector;
    memcpy(&vector, context->vector, sizeof vector);
    /* The kernel passes over flags for the signal stack that make no sense. */
    ucontext_t saved = {.uc_stack.ss_flags = KEEP_SIGNAL_STACK};
    memcpy(&saved.uc_sigmask, &context->signal_mask, sizeof context->signal_mask);
    memcpy(saved.uc_mcontext.regs, r.regs, sizeof r.regs);
    saved.uc_mcontext.sp = r.sp;
    saved.uc_mcontext.pc = r.pc;
    saved.uc_mcontext.pstate = r.pstate;
    const uint32_t head[] = {VECTOR_MAGIC, 16 + sizeof vector.vregs, vector.fpsr, vector.fpcr};
    memcpy(mempcpy(saved.uc_mcontext.__reserved, head, sizeof head), vector.vregs,
           sizeof vector.vregs);
    memcpy(frame + sizeof(siginfo_t), &saved, sizeof saved);
}

bool mp_context_divert(pid_t tid, const mp_thread_context *context, const mp_stub_start *start)
{
    enum { BRANCH_TYPE = 3 << 10 };
    struct user_regs_struct r = general_of(context);
    r.pc = entry_of(start);
    r.sp = start->frame;
    r.regs[19] = start->calls;
    r.regs[20] = start->errno_location;
    r.pstate &= ~(uint64_t)BRANCH_TYPE;
    return set_registers(tid, NT_PRSTATUS, &r, sizeof r);
}

#endif

bool mp_context_complete(pid_t tid, mp_thread_context *context)
{
    context->vector_size = get_registers(tid, VECTOR_SET, context->vector, sizeof context->vector);
    return context->vector_size && context->vector_size < sizeof context->vector &&
           ptrace(PTRACE_GETSIGMASK, tid, sizeof context->signal_mask, &context->signal_mask) == 0;
}

/* The general registers come last: until then the stub would finish the job. */
bool mp_context_restore(pid_t tid, const mp_thread_context *context)
{
    return set_registers(tid, VECTOR_SET, context->vector, context->vector_size) &&
           ptrace(PTRACE_SETSIGMASK, tid, sizeof context->signal_mask, &context->signal_mask) ==
               0 &&
           set_registers(tid, NT_PRSTATUS, context->general, sizeof(struct user_regs_struct));
}

#else

const uint8_t *mp_stub_code(size_t *size)
{
    *size = 0;
    return NULL;
}

#endif
