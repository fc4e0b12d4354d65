@ What instrumented code calls. Each hook does nothing, but spoils the registers that it is allowed to.
  .syntax unified
  .thumb
  .text

  .macro hook name
  .global \name
  .thumb_func
\name:
  .endm

  hook __cyg_profile_func_enter
  hook __cyg_profile_func_exit
  hook __sanitizer_cov_trace_pc
  hook __gcov_init
  hook __gcov_exit
  hook __gcov_merge_add
  movs r0, #1
  movs r1, #1
  movs r2, #1
  movs r3, #1
  bx lr

  hook __gnu_mcount_nc @ its caller has pushed lr
  push {r0}
  mov r12, lr
  ldr r0, [sp, #4]
  mov lr, r0
  pop {r0}
  add sp, #4
  bx r12

  hook __stack_chk_fail
  udf #0

  .section .rodata.guard, "a"
  .p2align 2
  .global __stack_chk_guard
__stack_chk_guard:
  .word 0x5A17C3E9
