cmake_minimum_required(VERSION 3.21)
project(firmware LANGUAGES C)

set(MODEL "${CMAKE_CURRENT_SOURCE_DIR}/../strokes/strokes.mlir" CACHE FILEPATH "Any file that irc reads")
if(NOT EXISTS "${MODEL}")
  message(FATAL_ERROR "There is no ${MODEL}. Name a model with -DMODEL=path/to/model.tflite")
endif()
find_program(IRC irc REQUIRED)

# The model is compiled while CMake configures, which it does again whenever the file changes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${MODEL}")
execute_process(
  COMMAND "${IRC}" compile "${MODEL}" --target cortex-m4 -o "${CMAKE_CURRENT_BINARY_DIR}/model"
          --quantized-io --cmake --self-test --weights-section .model_weights --code-section .model_code
  COMMAND_ERROR_IS_FATAL ANY)
add_subdirectory("${CMAKE_CURRENT_BINARY_DIR}/model" model-build)

add_executable(firmware main.c console.c startup.c)
target_link_libraries(firmware PRIVATE model)
target_compile_options(firmware PRIVATE -Wall -Wextra)
target_link_options(firmware PRIVATE
  -nostartfiles --specs=nano.specs "-T${CMAKE_CURRENT_SOURCE_DIR}/board.ld"
  LINKER:--gc-sections LINKER:--print-memory-usage)
set_target_properties(firmware PROPERTIES SUFFIX .elf LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/board.ld")

add_custom_target(run
  COMMAND qemu-system-arm -M mps2-an386 -display none -monitor none -serial none -nic user,restrict=on
          -chardev stdio,id=console -semihosting-config enable=on,chardev=console
          -kernel "$<TARGET_FILE:firmware>"
  DEPENDS firmware USES_TERMINAL VERBATIM)
