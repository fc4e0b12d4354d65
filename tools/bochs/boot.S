/* A boot sector that enters long mode with every vector register enabled,
   and runs the SECTORS that follow it on the disk at 1 MiB. */
    .code16
    cli
    xor %ax, %ax
    mov %ax, %ds
    mov %ax, %es
    mov $2, %al                 /* address line 20 */
    out %al, $0x92

    mov $0x1000, %di            /* three page tables, which map the first GiB to itself */
    mov $0x1800, %cx
    xor %ax, %ax
    rep stosw
    movl $0x2003, 0x1000
    movl $0x3003, 0x2000
    mov $0x3000, %di
    mov $0x83, %eax
1:  mov %eax, (%di)
    add $0x200000, %eax
    add $8, %di
    cmp $0x4000, %di
    jne 1b

    mov $0x40620, %eax          /* OSXSAVE, OSXMMEXCPT, OSFXSR, PAE */
    mov %eax, %cr4
    mov $0x1000, %eax
    mov %eax, %cr3
    mov $0xc0000080, %ecx       /* EFER: long mode */
    rdmsr
    or $0x100, %eax
    wrmsr
    lgdt descriptor
    mov $0x80000023, %eax       /* paging, protection and the FPU */
    mov %eax, %cr0
    ljmp $8, $long_mode

    .code64
long_mode:
    xor %ecx, %ecx
    xor %edx, %edx
    mov $0xe7, %eax             /* x87, SSE, AVX and the three parts of AVX-512 */
    xsetbv
    mov $0x10000000, %esp

    mov $0x100000, %edi
    mov $1, %ebx
2:  mov $0x1f2, %dx             /* ATA: one sector, at the address in %ebx */
    mov $1, %al
    out %al, %dx
    mov %ebx, %eax
    or $0xe0000000, %eax
    .rept 4
    inc %dx
    out %al, %dx
    shr $8, %eax
    .endr
    inc %dx
    mov $0x20, %al
    out %al, %dx
3:  in %dx, %al                 /* wait until it has data and is not busy */
    and $0x88, %al
    cmp $8, %al
    jne 3b
    mov $0x1f0, %dx
    mov $256, %ecx
    rep insw
    inc %ebx
    cmp $SECTORS, %ebx
    jbe 2b

    mov $0x100000, %eax
    call *%rax

segments:
    .quad 0, 0x00209a0000000000
descriptor:
    .word 15
    .long segments
    .org 510
    .word 0xaa55
