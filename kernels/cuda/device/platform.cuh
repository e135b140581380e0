// Everything that is particular to the GPU. `emulation/platform.cuh` has the same names for the
// host, so the sources in `src/` compile for both. No CUDA header is needed.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

// A kernel takes one struct, `op`, and runs in blocks of `threads`. The assembler leaves registers
// for `resident` blocks on a multiprocessor.
#define ENTRY(name, threads, resident, Arguments, ...)                                \
    extern "C" __global__ void __launch_bounds__(threads, resident)                   \
        name(const __grid_constant__ Arguments op) {                                  \
        __VA_ARGS__;                                                                  \
    }

// Each source is compiled twice: for Turing, and then the kernels that need bf16 or TF32 for Ampere.
#if __CUDA_ARCH__ < 800
#define KERNEL ENTRY
#define AMPERE_KERNEL(...)
#else
#define KERNEL(...)
#define AMPERE_KERNEL ENTRY
#endif

DEVICE u16 round_to_bf16(float value) {
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

DEVICE u32 round_pair_to_bf16(float low, float high) {
    u32 bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

DEVICE u32 round_to_tf32(float value) {
    u32 bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return bits;
}

// The shared memory that the launch asked for.
DEVICE u8* launch_memory() {
    extern __shared__ __align__(128) u8 launched[];
    return launched;
}

// The value of the lane whose index differs by `mask`. All 32 lanes must call it.
DEVICE u32 exchange(u32 value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Starts to copy 16 bytes to shared memory, or to write zeros there without reading `global`.
DEVICE void start_copy(void* shared, const void* global, bool real) {
    asm volatile("{ .reg .pred skip; setp.eq.u32 skip, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, skip; }"
                 :
                 : "r"(shared_address(shared)), "l"(global), "r"(u32(real))
                 : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `PENDING` of this thread's committed groups are unfinished.
template <int PENDING> DEVICE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four 8x8 matrices of 16-bit elements. Lane `8 * i + r` points to row `r` of matrix `i`.
DEVICE void load_matrices(u32 (&to)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

DEVICE void load_matrices_transposed(u32 (&to)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// sum (16x8) += a (16x16) * b (16x8)
DEVICE void multiply_bf16(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// sum (16x8) += a (16x8) * b (8x8)
DEVICE void multiply_tf32(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Bit N is the vote of lane N. All 32 lanes must call it.
DEVICE u32 ballot(bool vote) { return __ballot_sync(0xffffffff, vote); }
