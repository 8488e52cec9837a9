# Read on into `.Lcold`, the jump table `.Lhot` seems to have more entries, which lead into `main`.
        .text
        .globl main
        .type main, @function
main:   andl $1, %edi
        leaq .Lhot(%rip), %rcx
        movslq (%rcx,%rdi,4), %rax
        addq %rcx, %rax
        jmpq *%rax
.Leven: incl %edi
.Lodd:  .rept 40
        cld
        .endr
        xorl %eax, %eax
        retq
        .size main, . - main

        .type cold, @function
cold:   leaq .Lcold(%rip), %rcx
        movslq (%rcx,%rdi,4), %rax
        addq %rcx, %rax
        jmpq *%rax
.Lfirst: retq
.Lsecond: retq
        .size cold, . - cold

        .section .rodata
        .p2align 2
.Lhot:  .rept 6
        .long .Leven - .Lhot, .Lodd - .Lhot
        .endr
.Lcold: .long .Lfirst - .Lcold, .Lsecond - .Lcold
        .section .note.GNU-stack, "", @progbits
