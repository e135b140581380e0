// Compiles one file of `src/`, named by SOURCE, for the host.
#include <platform.cuh>

// AddressSanitizer guards an array of shared memory only if it has internal linkage.
namespace {
using ::exchange;
#include SOURCE
}
