// A stand-in for `libcuda`, compiled against NVIDIA's `cuda.h`. The Rust code loads it like the real
// one, so everything down to cudarc is tested.
//
// Device memory is the heap, where AddressSanitizer guards it, and starts out as NaN.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "streams.h"
#include "threads.h"

using emulation::enqueue, emulation::enter, emulation::fault, emulation::setting;

struct CUctx_st {};

struct CUmod_st {
    std::string ptx;
};

struct CUfunc_st {
    std::string name;
    const emulation::Kernel& kernel;
    unsigned most_shared_bytes = 48 << 10;
};

namespace {

constexpr int DEVICES = 2;
CUctx_st contexts[DEVICES];
thread_local CUcontext current;
std::map<CUdeviceptr, size_t> allocations;
size_t allocated_bytes;

size_t capability() { return setting("RAILKIT_EMULATION_CAPABILITY", 80); }
size_t total_bytes() { return setting("RAILKIT_EMULATION_MEMORY", size_t(1) << 30); }

// What other processes hold counts in the total, and shows only when an allocation fails.
size_t free_bytes() {
    const size_t taken = allocated_bytes + setting("RAILKIT_EMULATION_MEMORY_HELD", 0);
    return taken < total_bytes() ? total_bytes() - taken : 0;
}

void* on_device(CUdeviceptr address, size_t bytes) {
    auto block = allocations.upper_bound(address);
    if (block == allocations.begin() || (--block, address + bytes > block->first + block->second)) {
        fault("a copy lies outside device memory");
    }
    return reinterpret_cast<void*>(address);
}

}  // namespace

std::unique_lock<std::recursive_mutex> emulation::enter() {
    static std::recursive_mutex mutex;
    if (!current) fault("a call was made with no current context");
    return std::unique_lock(mutex);
}

size_t emulation::setting(const char* variable, size_t usual) {
    const char* value = std::getenv(variable);
    return value ? std::strtoull(value, nullptr, 10) : usual;
}

void emulation::note(const char* event) {
    static const char* path = std::getenv("RAILKIT_EMULATION_LOG");
    static FILE* log = path ? std::fopen(path, "a") : nullptr;
    if (log) std::fprintf(log, "%s\n", event), std::fflush(log);
}

CUresult cuInit(unsigned) { return CUresult(setting("RAILKIT_EMULATION_START_ERROR", 0)); }
CUresult cuDriverGetVersion(int* version) { return *version = setting("RAILKIT_EMULATION_DRIVER", CUDA_VERSION), CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "emulated error", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = setting("RAILKIT_EMULATION_DEVICES", DEVICES), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int length, CUdevice) { return std::snprintf(name, length, "emulated"), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return *bytes = total_bytes(), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return *context = &contexts[device], CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = capability() / 10, CUDA_SUCCESS;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = capability() % 10, CUDA_SUCCESS;
        // So few that small tests get every size of tile.
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = 2, CUDA_SUCCESS;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
    const auto call = enter();
    void* block;
    if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
    if (bytes > free_bytes() || posix_memalign(&block, 256, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = reinterpret_cast<CUdeviceptr>(std::memset(block, 0xff, bytes));
    allocated_bytes += allocations[*address] = bytes;
    return CUDA_SUCCESS;
}

// The real one may wait for queued work, but does not promise to.
CUresult cuMemFree(CUdeviceptr address) {
    const auto call = enter();
    const auto block = allocations.extract(address);
    if (!block) fault("memory was freed that is not allocated");
    emulation::note("free");
    allocated_bytes -= block.mapped();
    std::free(reinterpret_cast<void*>(address));
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** block, size_t bytes, unsigned) {
    const auto call = enter();
    return (*block = std::malloc(bytes)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeHost(void* block) { return std::free(block), CUDA_SUCCESS; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t bytes, CUstream stream) {
    return enqueue(stream, [=] { std::memcpy(on_device(target, bytes), source, bytes); }), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t bytes, CUstream stream) {
    return enqueue(stream, [=] { std::memcpy(target, on_device(source, bytes), bytes); }), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
    return enqueue(stream, [=] { std::memcpy(on_device(target, bytes), on_device(source, bytes), bytes); }), CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t bytes, CUstream stream) {
    return enqueue(stream, [=] { std::memset(on_device(target, bytes), value, bytes); }), CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    const auto call = enter();
    const std::string ptx = static_cast<const char*>(image);
    if (ptx.find("\n.version 7.8\n") == std::string::npos) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    if (std::stoul(ptx.substr(ptx.find(".target sm_") + 11, 3)) > capability()) return CUDA_ERROR_INVALID_PTX;
    return *module = new CUmod_st{ptx}, CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) { return delete module, CUDA_SUCCESS; }

// The code that runs is the host's, but the PTX must have the kernel, with arguments of that size.
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    const auto call = enter();
    const emulation::Kernel* kernel = emulation::find_kernel(name);
    if (!kernel) return CUDA_ERROR_NOT_FOUND;
    const std::string parameter = " " + std::string(name) + "_param_0[" + std::to_string(kernel->argument_bytes) + "]";
    if (module->ptx.find(parameter) == std::string::npos) return CUDA_ERROR_NOT_FOUND;
    emulation::note(name);
    return *function = new CUfunc_st{name, *kernel}, CUDA_SUCCESS;
}

// The limits are those of the smallest GPUs of each generation.
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int bytes) {
    const bool fits = bytes <= (capability() < 80 ? 64 : 99) << 10;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || !fits) return CUDA_ERROR_INVALID_VALUE;
    return function->most_shared_bytes = bytes, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned height,
                        unsigned depth, unsigned shared_bytes, CUstream stream, void** parameters, void** extra) {
    const emulation::Kernel* kernel = &function->kernel;
    const bool grid_fits = x && y && z && x < 1u << 31 && y < 65536 && z < 65536;
    const bool block_fits = threads == kernel->threads && height == 1 && depth == 1 && shared_bytes <= function->most_shared_bytes;
    const bool is_packed = !parameters && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
                           extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END;
    if (!grid_fits || !block_fits || !is_packed) return CUDA_ERROR_INVALID_VALUE;
    const size_t bytes = *static_cast<size_t*>(extra[3]);
    if (bytes != kernel->argument_bytes) fault(function->name + " got " + std::to_string(bytes) + " bytes of arguments");
    const char* first = static_cast<const char*>(extra[1]);
    emulation::note("launch");
    enqueue(stream, [=, arguments = std::vector(first, first + bytes)] { run_grid(*kernel, {x, y, z}, shared_bytes, arguments.data()); });
    return CUDA_SUCCESS;
}
