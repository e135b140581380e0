// Asynchronous copies to shared memory, at their least forgiving: the target is spoilt when a copy
// starts, and gets its bytes only when the thread waits for them.
#include <platform.cuh>

#include <vector>

namespace {

struct alignas(16) Bytes {
    u64 halves[2];
};

struct Copy {
    Bytes* target;
    const Bytes* source;
    u64 group;
};

struct Thread {
    std::vector<Copy> copies;
    u64 committed;
} threads[emulation::MOST_THREADS];

}  // namespace

void start_copy(void* shared, const void* global, bool real) {
    Thread& thread = threads[threadIdx.x];
    *static_cast<Bytes*>(shared) = {~0ull, ~0ull};
    thread.copies.push_back({static_cast<Bytes*>(shared), real ? static_cast<const Bytes*>(global) : nullptr, thread.committed});
}

void commit_copies() { ++threads[threadIdx.x].committed; }

void finish_copies(unsigned pending) {
    Thread& thread = threads[threadIdx.x];
    auto copy = thread.copies.begin();
    for (; copy != thread.copies.end() && copy->group + pending < thread.committed; ++copy) {
        *copy->target = copy->source ? *copy->source : Bytes{};
    }
    thread.copies.erase(thread.copies.begin(), copy);
}
