// What the stand-ins for the driver, cuDNN and NCCL share.
#pragma once

#include <cuda.h>

#include <functional>
#include <mutex>

namespace emulation {

using Work = std::function<void()>;

// Held during a call. Taking it checks that this thread has a current context.
std::unique_lock<std::recursive_mutex> enter();

// Adds work to a stream, or to the graph that the stream is capturing.
void enqueue(CUstream stream, Work work);

// The number in an environment variable.
size_t setting(const char* variable, size_t usual);

// Notes an event, one a line, in the file that RAILKIT_EMULATION_LOG names.
void note(const char* event);

}  // namespace emulation
