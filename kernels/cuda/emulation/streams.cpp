// Streams, events and graphs, as lazy as the driver's contract allows: work runs only when something
// waits for it. So a missing wait, or memory that is reused too early, gives a wrong result.
#include "streams.h"

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "threads.h"

using emulation::enter, emulation::fault, emulation::Work;

struct CUgraph_st {
    std::vector<Work> nodes;
};

struct CUgraphExec_st {
    std::shared_ptr<std::vector<Work>> nodes;
};

// Never freed, because events may outlive their stream.
struct CUstream_st {
    std::deque<Work> queue;
    u64 done = 0;
    std::optional<CUgraph_st> capture;

    u64 end() const { return done + queue.size(); }

    void run_until(u64 position) {
        if (capture) fault("the host waits for a stream that is capturing");
        for (; done < position; ++done, queue.pop_front()) queue.front()();
    }
};

struct CUevent_st {
    CUstream_st* stream = nullptr;
    u64 position = 0;
    // Absent if the event was made without timing.
    std::shared_ptr<std::chrono::steady_clock::time_point> time;

    bool has_passed() const { return !stream || stream->done >= position; }
};

static CUstream_st& resolve(CUstream stream) {
    static CUstream_st default_stream;
    return stream ? *stream : default_stream;
}

void emulation::enqueue(CUstream handle, Work work) {
    const auto call = enter();
    CUstream_st& stream = resolve(handle);
    if (stream.capture) stream.capture->nodes.push_back(std::move(work));
    else stream.queue.push_back(std::move(work));
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
    const auto call = enter();
    *stream = new CUstream_st;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    const auto call = enter();
    emulation::note("wait");
    resolve(stream).run_until(resolve(stream).end());
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    emulation::enqueue(stream, [awaited = *event] {
        if (!awaited.has_passed()) awaited.stream->run_until(awaited.position);
    });
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    const auto call = enter();
    *event = new CUevent_st;
    if (!(flags & CU_EVENT_DISABLE_TIMING)) (*event)->time = std::make_shared<std::chrono::steady_clock::time_point>();
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    const auto call = enter();
    if (resolve(stream).capture) fault("an event was recorded during a capture");
    if (event->time) emulation::enqueue(stream, [time = event->time] { *time = std::chrono::steady_clock::now(); });
    event->stream = &resolve(stream), event->position = resolve(stream).end();
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    const auto call = enter();
    return event->has_passed() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
    const auto call = enter();
    if (!event->has_passed()) event->stream->run_until(event->position);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
    const auto call = enter();
    if (!start->time || !end->time) return CUDA_ERROR_INVALID_HANDLE;
    if (!start->has_passed() || !end->has_passed()) return CUDA_ERROR_NOT_READY;
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    const auto call = enter();
    if (!stream) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture.emplace();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    const auto call = enter();
    if (!stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    *graph = new CUgraph_st(std::move(*stream->capture));
    stream->capture.reset();
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
    const auto call = enter();
    if (emulation::setting("RAILKIT_EMULATION_NO_GRAPHS", 0)) return CUDA_ERROR_OUT_OF_MEMORY;
    *executable = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->nodes)};
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    emulation::note("replay");
    emulation::enqueue(stream, [nodes = executable->nodes] {
        for (const Work& node : *nodes) node();
    });
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    delete executable;
    return CUDA_SUCCESS;
}
