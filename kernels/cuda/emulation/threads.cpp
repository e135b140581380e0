// Each CUDA thread is a fibre with a stack of its own.
//
// A warp runs alone until it reaches a barrier, and the order of warps and blocks flips from one
// launch to the next. So a missing barrier, or a sum whose order is not fixed, changes the result.
#include "threads.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

// Saves the registers that a call must keep, leaves the stack pointer in `*from`, and resumes `to`.
// `swapcontext` would do, but its system call is a hundred times slower.
extern "C" void switch_stacks(void** from, void* to);
asm(R"(
    .pushsection .text
    .hidden switch_stacks
    .globl switch_stacks
switch_stacks:
    push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
    ret
    .popsection
)");

namespace emulation {

Index threadIdx, blockIdx, gridDim;
u8* launched;

namespace {

enum class Stop { AtWarp, AtBlock, Done };

// The odd size spreads the stacks' tops over the cache's sets.
constexpr size_t STACK_WORDS = (64 * 1024 + 320) / 8;
alignas(16) void* stacks[MOST_THREADS][STACK_WORDS];
void* suspended[MOST_THREADS];
void* scheduler;

Stop stops[WARP];
Instruction instructions[WARP];
void* operands[WARP];
const Kernel* running;
const void* running_arguments;

// Passes control to the next lane, or after the last one to the scheduler.
void stop(Stop reason) {
    const u32 thread = threadIdx.x++;
    stops[thread % WARP] = reason;
    switch_stacks(&suspended[thread], threadIdx.x % WARP ? suspended[threadIdx.x] : scheduler);
}

void enter() {
    running->body(running_arguments);
    stop(Stop::Done);
}

Stop run_warp(u32 warp) {
    while (true) {
        threadIdx.x = warp * WARP;
        switch_stacks(&scheduler, suspended[threadIdx.x]);
        for (u32 lane = 1; lane < WARP; ++lane) {
            const bool differs = stops[0] == Stop::AtWarp && instructions[lane] != instructions[0];
            if (stops[lane] != stops[0] || differs) fault("the lanes of a warp wait for different things");
        }
        if (stops[0] != Stop::AtWarp) return stops[0];
        instructions[0](operands);
    }
}

void run_block(bool backwards) {
    for (u32 thread = 0; thread < running->threads; ++thread) {
        // `enter` is returned to with the alignment that a call would leave.
        void** entry = &stacks[thread][STACK_WORDS - 2];
        *entry = reinterpret_cast<void*>(enter);
        suspended[thread] = entry - 6;
    }
    const u32 warps = running->threads / WARP;
    for (u32 done = 0; done < warps;) {
        for (u32 i = 0; i < warps; ++i) done += run_warp(backwards ? warps - 1 - i : i) == Stop::Done;
        if (done % warps) fault("some warps left while others wait at a barrier");
    }
}

std::map<std::string, Kernel>& kernels() {
    static std::map<std::string, Kernel> all;
    return all;
}

}  // namespace

bool add_kernel(const char* name, Kernel kernel) { return kernels().emplace(name, kernel).second; }

const Kernel* find_kernel(const std::string& name) {
    const auto found = kernels().find(name);
    return found == kernels().end() ? nullptr : &found->second;
}

void run_grid(const Kernel& kernel, Index grid, size_t shared_bytes, const void* arguments) {
    static std::map<const Kernel*, bool> order;
    const bool backwards = order[&kernel] ^= true;
    running = &kernel, running_arguments = arguments, gridDim = grid;
    launched = static_cast<u8*>(std::malloc(shared_bytes));
    const u64 blocks = u64(grid.x) * grid.y * grid.z;
    for (u64 i = 0; i < blocks; ++i) {
        const u64 block = backwards ? blocks - 1 - i : i;
        blockIdx = {u32(block % grid.x), u32(block / grid.x % grid.y), u32(block / grid.x / grid.y)};
        std::memset(launched, 0xff, shared_bytes);
        run_block(backwards);
    }
    std::free(launched);
}

void meet_block() { stop(Stop::AtBlock); }

void meet_warp(Instruction instruction, void* own) {
    instructions[threadIdx.x % WARP] = instruction;
    operands[threadIdx.x % WARP] = own;
    stop(Stop::AtWarp);
}

void fault(const std::string& what) {
    std::fprintf(stderr, "emulated GPU: %s\n", what.c_str());
    std::_Exit(70);
}

}  // namespace emulation
