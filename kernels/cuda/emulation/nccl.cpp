// A stand-in for the few calls of NCCL that railkit makes, between processes on one machine. An id
// is a temporary folder, in which each rank leaves a file for each call.
// The signatures and numbers are those of `nccl.h`.
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "streams.h"
#include "threads.h"

namespace nccl {

enum Result { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, REMOTE_ERROR = 6 };
constexpr int UINT8 = 1, FLOAT32 = 7, SUM = 0;

struct Id {
    char folder[128];
};

// Never freed, because queued work may outlive it.
struct Communicator {
    std::filesystem::path folder;
    int rank, ranks, calls = 0;
    std::vector<std::string> processes;
    std::atomic<bool> aborted, lost_a_rank;

    // Every rank's bytes. Like the real one, it waits for a lost rank until it is aborted.
    std::vector<std::string> exchange(int call, const void* own, size_t bytes) {
        const auto path = [&](int of) { return folder / (std::to_string(call) + "." + std::to_string(of)); };
        std::ofstream(path(rank) += ".part").write(static_cast<const char*>(own), bytes);
        std::filesystem::rename(path(rank) += ".part", path(rank));
        std::vector<std::string> all;
        for (int other = 0; other < ranks; ++other) {
            for (; !std::filesystem::exists(path(other)); usleep(500)) {
                if (aborted) return {};
                // An ended process has no executable, even before its parent has noticed.
                if (call && access(("/proc/" + processes[other] + "/exe").c_str(), F_OK)) {
                    lost_a_rank = !std::filesystem::exists(path(other));
                }
            }
            all.push_back((std::ostringstream() << std::ifstream(path(other)).rdbuf()).str());
            if (all.back().size() != bytes) emulation::fault("the ranks made different calls");
        }
        return all;
    }

    // `take(rank, bytes)` gets each rank's part in order, when the stream reaches the call.
    template <class Take> int start(CUstream stream, const void* own, size_t bytes, Take take) {
        emulation::enqueue(stream, [=, this, call = ++calls] {
            int other = 0;
            for (const std::string& part : exchange(call, own, bytes)) take(other++, part.data());
        });
        return SUCCESS;
    }
};

extern "C" {

const char* ncclGetErrorString(int result) { return result == REMOTE_ERROR ? "remote process exited" : "emulated error"; }

int ncclGetUniqueId(Id* id) {
    *id = {};
    (std::filesystem::temp_directory_path() / "nccl-XXXXXX").string().copy(id->folder, sizeof(Id) - 1);
    return mkdtemp(id->folder) ? SUCCESS : SYSTEM_ERROR;
}

int ncclCommInitRank(Communicator** made, int ranks, Id id, int rank) {
    const auto call = emulation::enter();
    char process[16] = {};
    std::to_string(getpid()).copy(process, sizeof(process));
    *made = new Communicator{id.folder, rank, ranks};
    for (const std::string& other : (*made)->exchange(0, process, sizeof(process))) (*made)->processes.push_back(other.c_str());
    return SUCCESS;
}

int ncclCommDestroy(Communicator*) { return SUCCESS; }
int ncclCommAbort(Communicator* communicator) { return communicator->aborted = true, SUCCESS; }

int ncclCommGetAsyncError(Communicator* communicator, int* result) {
    if (communicator->aborted) emulation::fault("a communicator was used after its abort");
    return *result = communicator->lost_a_rank ? REMOTE_ERROR : SUCCESS, SUCCESS;
}

int ncclAllReduce(const void* own, float* sums, size_t count, int type, int reduction, Communicator* communicator, CUstream stream) {
    if (type != FLOAT32 || reduction != SUM) return INVALID_ARGUMENT;
    return communicator->start(stream, own, 4 * count, [=](int rank, const char* part) {
        for (size_t i = 0; i < count; ++i) sums[i] = (rank ? sums[i] : 0) + reinterpret_cast<const float*>(part)[i];
    });
}

int ncclBroadcast(const void* own, void* target, size_t bytes, int type, int root, Communicator* communicator, CUstream stream) {
    if (type != UINT8) return INVALID_ARGUMENT;
    return communicator->start(stream, own, bytes, [=](int rank, const char* part) {
        if (rank == root) std::memcpy(target, part, bytes);
    });
}

int ncclAllGather(const void* own, char* all, size_t bytes, int type, Communicator* communicator, CUstream stream) {
    if (type != UINT8) return INVALID_ARGUMENT;
    return communicator->start(stream, own, bytes, [=](int rank, const char* part) { std::memcpy(all + rank * bytes, part, bytes); });
}

}  // extern "C"
}  // namespace nccl
