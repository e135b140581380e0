// Grids, blocks and warps on one host thread.
#pragma once

#include <cstddef>
#include <string>

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

namespace emulation {

constexpr u32 WARP = 32, MOST_THREADS = 256;

struct Index {
    u32 x, y, z;
};
extern Index threadIdx, blockIdx, gridDim;
// The shared memory that the launch asked for.
extern u8* launched;

struct Kernel {
    u32 threads;
    size_t argument_bytes;
    void (*body)(const void* arguments);
};

bool add_kernel(const char* name, Kernel kernel);
const Kernel* find_kernel(const std::string& name);
void run_grid(const Kernel& kernel, Index grid, size_t shared_bytes, const void* arguments);

// Waits for all threads of the block.
void meet_block();

// Waits for all lanes of the warp, and has `instruction` run once on all their operands.
using Instruction = void (*)(void* const* operands);
void meet_warp(Instruction instruction, void* operands);

// Reports what real hardware or a real driver would not forgive, and ends the process.
[[noreturn]] void fault(const std::string& what);

}  // namespace emulation
