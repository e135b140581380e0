// A stand-in for the few calls of cuDNN 9 that railkit makes: plain loops, on the emulated streams.
// The signatures and numbers are those of `cudnn_ops.h` and `cudnn_cnn.h`.
#include <platform.cuh>

#include <vector>

#include "streams.h"

namespace cudnn {

enum Status { SUCCESS = 0, BAD_PARAM = 2000, NOT_SUPPORTED = 3000 };
constexpr int FLOAT = 0, BFLOAT16 = 9, NHWC = 1, CROSS_CORRELATION = 1;
constexpr size_t WORKSPACE = 1000;

struct Handle {
    CUstream stream;
};

struct Tensor {
    int type, n, c, h, w;

    size_t size() const { return size_t(n) * c * h * w; }
    size_t index(int image, int y, int x) const { return ((size_t(image) * h + y) * w + x) * c; }

    std::vector<double> read(const void* from) const {
        std::vector<double> values(size());
        for (size_t i = 0; i < values.size(); ++i) {
            values[i] = type == FLOAT ? static_cast<const float*>(from)[i] : __uint_as_float(u32(static_cast<const u16*>(from)[i]) << 16);
        }
        return values;
    }

    void write(void* to, const std::vector<double>& values) const {
        for (size_t i = 0; i < values.size(); ++i) {
            if (type == FLOAT) static_cast<float*>(to)[i] = float(values[i]);
            else static_cast<u16*>(to)[i] = round_to_bf16(float(values[i]));
        }
    }
};

struct Convolution {
    int padding, stride;
};

// The input, the weights and the output; a pass computes one of them from the other two.
struct Problem {
    Tensor tensors[3];
    Convolution convolution;

    Status check(int algorithm) const {
        const auto& [x, w, y] = tensors;
        const auto side = [&](int length, int size) { return (length + 2 * convolution.padding - size) / convolution.stride + 1; };
        if (x.c != w.c || y.c != w.n || y.n != x.n || y.h != side(x.h, w.h) || y.w != side(x.w, w.w)) return BAD_PARAM;
        // Refusing 5x5 windows stands for whatever the real library does not support.
        return algorithm == 1 && w.h != 5 ? SUCCESS : NOT_SUPPORTED;
    }

    void solve(int unknown, const void* const (&memory)[3]) const {
        const auto& [x, w, y] = tensors;
        std::vector<double> values[3];
        for (int i = 0; i < 3; ++i) values[i] = i == unknown ? std::vector<double>(tensors[i].size()) : tensors[i].read(memory[i]);
        double *xs = values[0].data(), *ws = values[1].data(), *ys = values[2].data();
        for (int pixel = 0; pixel < y.n * y.h * y.w; ++pixel) {
            for (int tap = 0; tap < w.h * w.w; ++tap) {
                const int row = pixel / y.w % y.h * convolution.stride + tap / w.w - convolution.padding;
                const int column = pixel % y.w * convolution.stride + tap % w.w - convolution.padding;
                if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
                for (int filter = 0; filter < w.n; ++filter) {
                    double *a = xs + x.index(pixel / (y.h * y.w), row, column), *b = ws + w.index(filter, 0, tap);
                    double& result = ys[size_t(pixel) * y.c + filter];
                    for (int c = 0; c < x.c; ++c) {
                        if (unknown == 0) a[c] += b[c] * result;
                        else if (unknown == 1) b[c] += a[c] * result;
                        else result += a[c] * b[c];
                    }
                }
            }
        }
        tensors[unknown].write(const_cast<void*>(memory[unknown]), values[unknown]);
    }

    Status start(Handle* handle, int unknown, const void* x, const void* w, const void* y, int algorithm, void* room,
                 size_t room_bytes, const float* alpha, const float* beta) const {
        if (room_bytes < WORKSPACE || *alpha != 1 || *beta != 0) return BAD_PARAM;
        if (const Status status = check(algorithm)) return status;
        emulation::note("cudnn");
        emulation::enqueue(handle->stream, [=, *this] {
            std::memset(room, 0xff, WORKSPACE);
            solve(unknown, {x, w, y});
        });
        return SUCCESS;
    }
};

Status describe(Tensor* tensor, int layout, Tensor value) {
    *tensor = value;
    return layout == NHWC && (value.type == FLOAT || value.type == BFLOAT16) ? SUCCESS : BAD_PARAM;
}

}  // namespace cudnn

using namespace cudnn;

#define API extern "C"
#define OBJECT(Name, Type)                                                              \
    API int cudnnCreate##Name(void** made) { return *made = new Type{}, SUCCESS; }      \
    API int cudnnDestroy##Name(void* made) { return delete static_cast<Type*>(made), SUCCESS; }
OBJECT(, Handle)
OBJECT(TensorDescriptor, Tensor)
OBJECT(FilterDescriptor, Tensor)
OBJECT(ConvolutionDescriptor, Convolution)

API size_t cudnnGetVersion() { return 91002; }
API size_t cudnnGetCudartVersion() { return 12080; }
API int cudnnSetStream(Handle* handle, CUstream stream) { return handle->stream = stream, SUCCESS; }
API int cudnnSetConvolutionMathType(Convolution*, int) { return SUCCESS; }

API int cudnnSetTensor4dDescriptor(Tensor* tensor, int layout, int type, int n, int c, int h, int w) {
    return describe(tensor, layout, {type, n, c, h, w});
}

API int cudnnSetFilter4dDescriptor(Tensor* tensor, int type, int layout, int k, int c, int h, int w) {
    return describe(tensor, layout, {type, k, c, h, w});
}

API int cudnnSetConvolution2dDescriptor(Convolution* convolution, int pad_h, int pad_w, int u, int v, int dilation_h,
                                        int dilation_w, int mode, int type) {
    *convolution = {pad_h, u};
    const bool is_plain = pad_h == pad_w && u == v && dilation_h == 1 && dilation_w == 1;
    return is_plain && mode == CROSS_CORRELATION && type == FLOAT ? SUCCESS : BAD_PARAM;
}

API int cudnnGetConvolutionForwardWorkspaceSize(Handle*, Tensor* x, Tensor* w, Convolution* c, Tensor* y, int algorithm, size_t* bytes) {
    return *bytes = WORKSPACE, Problem{{*x, *w, *y}, *c}.check(algorithm);
}

API int cudnnGetConvolutionBackwardDataWorkspaceSize(Handle*, Tensor* w, Tensor* y, Convolution* c, Tensor* x, int algorithm, size_t* bytes) {
    return *bytes = WORKSPACE, Problem{{*x, *w, *y}, *c}.check(algorithm);
}

API int cudnnGetConvolutionBackwardFilterWorkspaceSize(Handle*, Tensor* x, Tensor* y, Convolution* c, Tensor* w, int algorithm, size_t* bytes) {
    return *bytes = WORKSPACE, Problem{{*x, *w, *y}, *c}.check(algorithm);
}

API int cudnnConvolutionForward(Handle* handle, float* alpha, Tensor* x, void* xs, Tensor* w, void* ws, Convolution* c,
                                int algorithm, void* room, size_t bytes, float* beta, Tensor* y, void* ys) {
    return Problem{{*x, *w, *y}, *c}.start(handle, 2, xs, ws, ys, algorithm, room, bytes, alpha, beta);
}

API int cudnnConvolutionBackwardData(Handle* handle, float* alpha, Tensor* w, void* ws, Tensor* y, void* ys, Convolution* c,
                                     int algorithm, void* room, size_t bytes, float* beta, Tensor* x, void* xs) {
    return Problem{{*x, *w, *y}, *c}.start(handle, 0, xs, ws, ys, algorithm, room, bytes, alpha, beta);
}

API int cudnnConvolutionBackwardFilter(Handle* handle, float* alpha, Tensor* x, void* xs, Tensor* y, void* ys, Convolution* c,
                                       int algorithm, void* room, size_t bytes, float* beta, Tensor* w, void* ws) {
    return Problem{{*x, *w, *y}, *c}.start(handle, 1, xs, ws, ys, algorithm, room, bytes, alpha, beta);
}
