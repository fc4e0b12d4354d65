/* Output through semihosting, which QEMU and debug probes answer. Replace it with your board's UART. */
#ifndef CONSOLE_H
#define CONSOLE_H

#include <stdint.h>

void print(const char *text);
void print_integer(int64_t value);
void print_float(float value); /* to three decimal places */
void finish(int status);

#endif
