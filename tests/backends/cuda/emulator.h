// Runs the C++ that cupyx.jit generates on the host. Blocks run in turn, last first; a block's threads are
// fibers that switch at barriers. Every array access is checked against its bounds.
#include <algorithm>
#include <array>
#include <cmath>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <tuple>
#include <ucontext.h>

#define STD std
#define __device__
#define __global__
#define CUDART_INF INFINITY
using std::abs, std::isnan, std::max, std::min, std::ptrdiff_t;

struct Index { unsigned x; };
static Index threadIdx, blockIdx, blockDim, gridDim;

// A kernel that faults is abandoned, and `run` returns why.
enum Fault { NONE, OUT_OF_BOUNDS, DEADLOCK };
static jmp_buf abandon;
static void check(long index, long size) { if (index < 0 || index >= size) _longjmp(abandon, OUT_OF_BOUNDS); }

template <int N> struct Dim {};
template <class T, int N, bool contiguous, bool narrow> struct CArray {
    char* data;
    long count, lengths[N], strides[N];

    long size() const { return count; }
    const long* shape() const { return lengths; }
    auto get_shape() const { std::array<long, N> all; std::copy_n(lengths, N, all.begin()); return all; }
    T& operator[](long i) const {
        static_assert(contiguous || N == 1);
        check(i, count);
        return contiguous ? ((T*)data)[i] : *(T*)(data + i * strides[0]);
    }
    template <class I> char* at(I index) const {
        long offset = 0, d = 0;
        std::apply([&](auto... i) { ((check(i, lengths[d]), offset += strides[d++] * (long)i), ...); }, index);
        return data + offset;
    }
    template <class I> T& _indexing(I index) const { return *(T*)at(index); }
    auto _slicing(int i) const { return _slicing(std::make_tuple(i), Dim<1>()); }
    template <class I, int M> auto _slicing(I index, Dim<M>) const {
        CArray<T, N - M, contiguous, narrow> part{at(index), 1};
        for (int d = M; d < N; d++) part.count *= part.lengths[d - M] = lengths[d], part.strides[d - M] = strides[d];
        return part;
    }
};
template <class T> T argument(void* at) { return *(T*)at; }

template <class T> T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }
template <class T> T atomicMax(T* at, T value) { T old = *at; *at = max(old, value); return old; }
template <class T> T atomicExch(T* at, T value) { T old = *at; *at = value; return old; }
static long long _floor_divide(long long a, long long b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

constexpr int MAX_THREADS = 256, STACK = 1 << 15;
struct Barrier { unsigned waiting, opened; };
static Barrier block_barrier, warp_barriers[MAX_THREADS / 32];
static jmp_buf scheduler, fibers[MAX_THREADS];
static bool finished[MAX_THREADS];
static unsigned long progress;
static std::function<void()> body;

static void yield() { if (!_setjmp(fibers[threadIdx.x])) _longjmp(scheduler, 1); }
static void wait(Barrier& barrier, unsigned count) {
    unsigned opened = barrier.opened;
    progress++;
    if (++barrier.waiting == count) barrier = {0, opened + 1};
    while (barrier.opened == opened) yield();
}
static void __syncthreads() { wait(block_barrier, blockDim.x); }
static void __syncwarp() { wait(warp_barriers[threadIdx.x / 32], 32); }
static double __shfl_xor_sync(unsigned, double value, int mask, int) {
    static double offered[2][MAX_THREADS];
    double* now = offered[warp_barriers[threadIdx.x / 32].opened % 2];
    now[threadIdx.x] = value;
    __syncwarp();
    return now[threadIdx.x ^ mask];
}

static void fiber() { for (;;) { yield(); body(); finished[threadIdx.x] = true; progress++; } }
static void resume(unsigned thread) { threadIdx.x = thread; if (!_setjmp(scheduler)) _longjmp(fibers[thread], 1); }
static void start(unsigned thread) {
    static char stacks[MAX_THREADS][STACK];
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[thread], 0, STACK};
    makecontext(&context, fiber, 0);
    threadIdx.x = thread;
    if (!_setjmp(scheduler)) setcontext(&context);
}

static int run(unsigned blocks, unsigned threads, std::function<void()> kernel) {
    static unsigned started = 0;
    if (int fault = _setjmp(abandon)) { started = 0; return fault; }
    while (started < threads) start(started++);
    body = kernel, gridDim.x = blocks, blockDim.x = threads, block_barrier = {};
    std::fill_n(warp_barriers, threads / 32, Barrier{});
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
        std::fill_n(finished, threads, false);
        while (std::count(finished, finished + threads, false)) {
            // Each warp runs as far ahead of the others as it can, which shows up a missing barrier.
            unsigned long before = progress, last;
            for (unsigned warp = 0; warp < threads; warp += 32) do {
                last = progress;
                for (unsigned t = warp; t < warp + 32; t++) if (!finished[t]) resume(t);
            } while (progress != last);
            if (progress == before) _longjmp(abandon, DEADLOCK);
        }
    }
    return NONE;
}
