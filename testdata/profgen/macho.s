// The pseudo probes of `outer`, which has `inner` inlined, in the sections of Mach-O.
OUTER = 0x7edd75151cbdfc7c
INNER = 0x41c1a04a6b5897ea
SYMBOL = 0xa18d5ecbb040d0b1

        .text
        .globl _outer
        .space 16
_outer: .space 16

        .section __PSEUDO_PROBE,__probe_descs
        .quad OUTER, 11
        .byte 5
        .ascii "outer"
        .quad INNER, 22
        .byte 5
        .ascii "inner"

        .section __PSEUDO_PROBE,__probes
        .quad OUTER
        .byte 2, 1          // two probes and one inlinee
        .byte 0, 0x20       // a sentinel, which names the symbol
        .quad SYMBOL
        .byte 1, 0x80, 4    // block 1, 4 bytes on
        .byte 2             // inlined at probe 2
        .quad INNER
        .byte 1, 0
        .byte 3, 0xc2, 8, 9 // direct call 3, 8 bytes on, with discriminator 9
