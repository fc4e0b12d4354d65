/* Runs a model over a file of inputs, on any platform.
 *
 * inputs.bin holds 32-bit words for the number of runs, the size of each input and the size of each
 * output, and then the inputs of each run. outputs.bin gets the outputs of each run. */
#include <stdint.h>

#include "model.h"

/* From native.c or cortex_m.c. The arena has `guard` spare bytes on each side. */
uint8_t *platform_arena(uint32_t *guard);
int platform_read(void *data, uint32_t bytes);
int platform_write(const void *data, uint32_t bytes);
void platform_run(void *arena);

enum { BROKEN_GUARD = 4, FAILED_TRANSFER = 5 };

/* It varies with the place, so that neither a fill nor a shifted copy leaves it as it was. */
static uint8_t garbage(int32_t place) { return (uint8_t)(((uint32_t)place * 2654435761u + 0xA5000000u) >> 24); }

static int intact(const uint8_t *arena, int32_t from, int32_t to) {
  while (from < to && arena[from] == garbage(from)) from++;
  return from == to;
}

int run_all(void) {
  uint32_t header[1 + MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT], guard;
  const uint32_t *input_bytes = header + 1, *output_bytes = input_bytes + MODEL_INPUT_COUNT;
  uint8_t *arena = platform_arena(&guard);
  const int32_t start = -(int32_t)guard, end = MODEL_ARENA_BYTES + (int32_t)guard;

  if (!platform_read(header, sizeof header)) return FAILED_TRANSFER;
  for (int32_t place = start; place < end; place++) arena[place] = garbage(place);
  model_init(arena);
  for (uint32_t run = 0; run < header[0]; run++) {
    for (int i = 0; i < MODEL_INPUT_COUNT; i++)
      if (!platform_read(model_input(arena, i), input_bytes[i])) return FAILED_TRANSFER;
    platform_run(arena);
    for (int i = 0; i < MODEL_OUTPUT_COUNT; i++)
      if (!platform_write(model_output(arena, i), output_bytes[i])) return FAILED_TRANSFER;
  }
  return intact(arena, start, 0) && intact(arena, MODEL_ARENA_BYTES, end) ? 0 : BROKEN_GUARD;
}
