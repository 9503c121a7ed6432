/* Frames that compilers do not make on demand. Each function calls its first argument. */
#define FUNCTION(name) .globl name; .type name, %function; name:

    .text
#ifdef __x86_64__

/* As _dl_runtime_resolve: the frame is found through a register that only a callee has saved. */
FUNCTION(call_with_cfa_in_register)
    .cfi_startproc
    push %rbx
    .cfi_def_cfa_offset 16
    .cfi_offset %rbx, -16
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    and $-64, %rsp
    call save_register_and_call
    mov %rbx, %rsp
    .cfi_def_cfa_register %rsp
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc

save_register_and_call:
    .cfi_startproc
    push %rbx
    .cfi_def_cfa_offset 16
    .cfi_offset %rbx, -16
    xor %ebx, %ebx
    call *%rdi
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc

/* As OpenSSL: the old stack pointer is kept in the realigned frame. */
FUNCTION(call_with_cfa_in_memory)
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    sub $64, %rsp
    and $-64, %rsp
    mov %rax, 8(%rsp)
    .cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8 /* CFA = *(sp + 8) + 8 */
    call *%rdi
    mov 8(%rsp), %rsp
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc

/* The unwind data claims a frame pointer, but that is the second argument. */
FUNCTION(call_with_false_data)
    .cfi_startproc
    push %rbp
    .cfi_def_cfa %rbp, 16
    .cfi_offset %rbp, -16
    mov %rsi, %rbp
    call *%rdi
    pop %rbp
    ret
    .cfi_endproc

/* No unwind data. It seems to have a frame pointer, but that is the second argument. */
FUNCTION(call_with_frame_pointer)
    push %rbp
    mov %rsi, %rbp
    call *%rdi
    test %rsp, %rsp
    jnz 1f
    leave
    ret
1:  pop %rbp
    ret

/* No unwind data and no frame pointer. */
FUNCTION(call_from_bare_frame)
    push %rbx
    sub $48, %rsp
    call *%rdi
    add $48, %rsp
    pop %rbx
    ret

/* The same, and no way out that can be read. */
FUNCTION(call_from_bare_dead_end)
    sub $24, %rsp
    call *%rdi
    mov $24, %eax
    add %rax, %rsp
    ret

/* No unwind data, a sound frame pointer, and it can be copied. */
FUNCTION(call_without_data)
    push %rbp
    mov %rsp, %rbp
    sub $32, %rsp
    call *%rdi
    leave
    ret

#else

FUNCTION(call_with_cfa_in_register)
    .cfi_startproc
    stp x19, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x19, -16
    .cfi_offset x30, -8
    mov x19, sp
    .cfi_def_cfa_register x19
    and sp, x19, -64
    bl save_register_and_call
    mov sp, x19
    ldp x19, x30, [sp], 16
    ret
    .cfi_endproc

save_register_and_call:
    .cfi_startproc
    stp x19, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x19, -16
    .cfi_offset x30, -8
    mov x19, 0
    blr x0
    ldp x19, x30, [sp], 16
    ret
    .cfi_endproc

FUNCTION(call_with_cfa_in_memory)
    .cfi_startproc
    str x30, [sp, -16]!
    .cfi_offset x30, -16
    mov x1, sp
    sub x2, x1, 64
    and sp, x2, -64
    str x1, [sp, 8]
    .cfi_escape 0x0f, 5, 0x8f, 8, 0x06, 0x23, 16 /* CFA = *(sp + 8) + 16 */
    blr x0
    ldr x1, [sp, 8]
    mov sp, x1
    ldr x30, [sp], 16
    ret
    .cfi_endproc

FUNCTION(call_with_false_data)
    .cfi_startproc
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa x29, 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, x1
    blr x0
    ldp x29, x30, [sp], 16
    ret
    .cfi_endproc

FUNCTION(call_with_frame_pointer)
    stp x29, x30, [sp, -16]!
    mov x29, sp
    sub sp, sp, xzr
    mov x29, x1
    blr x0
    ldp x29, x1, [sp], 16
    br x1

FUNCTION(call_from_bare_frame)
    sub sp, sp, 64
    stp x19, x30, [sp, 48]
    blr x0
    ldp x19, x30, [sp, 48]
    add sp, sp, 64
    ret

FUNCTION(call_from_bare_dead_end)
    str x30, [sp, -32]!
    blr x0
    ldr x30, [sp]
    mov x1, 32
    add sp, sp, x1
    ret

FUNCTION(call_without_data)
    stp x29, x30, [sp, -48]!
    mov x29, sp
    blr x0
    ldp x29, x30, [sp], 48
    ret

#endif
FUNCTION(call_without_data_end)

    .section .note.GNU-stack, "", %progbits
