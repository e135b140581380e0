// A stand-in for the few calls of NCCL that railkit makes, between processes on one machine. An id
// is a temporary folder, in which each rank leaves a file for each call.
// The signatures and numbers are those of `nccl.h`.
//
// It faults on what NCCL's guide forbids: collectives in no fixed order, a call while the last one is
// in progress, and an abort while another thread is inside a call.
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

enum Result { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, REMOTE_ERROR = 6, IN_PROGRESS = 7 };
constexpr int UINT8 = 1, FLOAT32 = 7, SUM = 0;

struct Id {
    char folder[128];
};

struct Config {
    size_t size;
    unsigned magic, version;
    int blocking;
};

// Of all communicators together.
std::atomic<int> issued, begun;

// Never freed, because queued work may outlive it.
struct Communicator {
    std::filesystem::path folder;
    int rank, ranks, calls = 0;
    std::vector<std::string> processes;
    std::atomic<bool> aborted, lost_a_rank, in_progress, in_call;

    std::filesystem::path file(int call, int of) const { return folder / (std::to_string(call) + "." + std::to_string(of)); }

    void leave(int call, const void* own, size_t bytes) const {
        std::ofstream(file(call, rank) += ".part").write(static_cast<const char*>(own), bytes);
        std::filesystem::rename(file(call, rank) += ".part", file(call, rank));
    }

    bool has_joined() {
        while (int(processes.size()) < ranks) {
            std::string process;
            if (!(std::ifstream(file(0, processes.size())) >> process)) return false;
            processes.push_back(process);
        }
        return true;
    }

    // Every rank's bytes. Like the real one, it waits for a lost rank until it is aborted.
    std::vector<std::string> exchange(int call, const void* own, size_t bytes) {
        const auto path = [&](int of) { return file(call, of); };
        leave(call, own, bytes);
        std::vector<std::string> all;
        for (int other = 0; other < ranks; ++other) {
            for (; !std::filesystem::exists(path(other)); usleep(500)) {
                if (aborted) return {};
                // An ended process has no executable, even before its parent has noticed.
                if (access(("/proc/" + processes[other] + "/exe").c_str(), F_OK)) {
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
        if (aborted) emulation::fault("a communicator was used after its abort");
        if (in_progress.exchange(true)) emulation::fault("a call was made while another was in progress");
        in_call = true;
        usleep(200);
        in_call = false;
        emulation::enqueue(stream, [=, this, call = ++calls, turn = ++issued] {
            if (++begun != turn) emulation::fault("a collective overtook an earlier one");
            int other = 0;
            for (const std::string& part : exchange(call, own, bytes)) take(other++, part.data());
        });
        return IN_PROGRESS;
    }
};

extern "C" {

const char* ncclGetErrorString(int result) { return result == REMOTE_ERROR ? "remote process exited" : "emulated error"; }

int ncclGetVersion(int* version) { return *version = 22203, SUCCESS; }

int ncclGetUniqueId(Id* id) {
    *id = {};
    (std::filesystem::temp_directory_path() / "nccl-XXXXXX").string().copy(id->folder, sizeof(Id) - 1);
    return mkdtemp(id->folder) ? SUCCESS : SYSTEM_ERROR;
}

int ncclCommInitRankConfig(Communicator** made, int ranks, Id id, int rank, Config* config) {
    const auto call = emulation::enter();
    if (config->magic != 0xcafebeef || config->blocking != 0) return INVALID_ARGUMENT;
    if (emulation::setting("RAILKIT_EMULATION_JOIN_FAILS", 0)) return SYSTEM_ERROR;
    *made = new Communicator{id.folder, rank, ranks};
    const std::string process = std::to_string(getpid());
    (*made)->leave(0, process.data(), process.size());
    return (*made)->in_progress = true, IN_PROGRESS;
}

int ncclCommDestroy(Communicator*) { return SUCCESS; }

int ncclCommAbort(Communicator* communicator) {
    if (communicator->in_call) emulation::fault("a communicator was aborted during a call");
    while (emulation::setting("RAILKIT_EMULATION_ABORT_HANGS", 0)) pause();
    return communicator->aborted = true, SUCCESS;
}

int ncclCommGetAsyncError(Communicator* communicator, int* result) {
    if (communicator->aborted) emulation::fault("a communicator was used after its abort");
    if (communicator->has_joined()) communicator->in_progress = false;
    return *result = communicator->lost_a_rank ? REMOTE_ERROR : communicator->in_progress ? IN_PROGRESS : SUCCESS, SUCCESS;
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
