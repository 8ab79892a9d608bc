/* The CUDA runtime. Like the real one, it loads a kernel's module only when the kernel is first needed. */
#include <stddef.h>

#include "driver_types.h"

enum { MOST_KERNELS = 1 << 18 };
static struct { const void *function, *image; } kernels[MOST_KERNELS];
static int kernel_count;
static __thread int last_error;

static int noted(int error) { return error ? last_error = error : 0; }
int cudaPeekAtLastError(void) { return last_error; }
int cudaGetLastError(void) { int error = last_error; last_error = 0; return error; }

static int runtime_version(void) { return atoi(setting("SIM_RUNTIME", "0")); }

/* From CUDA 11 a driver runs every runtime of its major; before, only those up to its own version. */
static int start_runtime(void) {
    int runtime = runtime_version(), needed = runtime >= 11000 ? runtime / 1000 * 1000 : runtime;
    if (driver_version() >= needed) return 0;
    return noted(refuse(cudaErrorInsufficientDriver, "runtime %d is too new for driver %d", runtime, driver_version()));
}

int cudaDriverGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaRuntimeGetVersion(int *version) { *version = runtime_version(); return 0; }
int cudaGetDeviceCount(int *number) { return start_runtime() ?: cuDeviceGetCount(number); }
int cudaGetDevice(int *index) { return start_runtime() ?: cuCtxGetDevice(index); }
int cudaSetDevice(int index) { return start_runtime() ?: cuCtxSetCurrent(visible + index); }
int cudaFree(void *address) { return start_runtime() ?: noted(why_no_context(current_device())); }
int cudaMalloc(void **address, size_t size) {
    has_runtime_allocated = 1;
    return noted(cuMemAlloc_v2(address, size));
}
int cudaMemGetInfo(size_t *free_bytes, size_t *total) { return cuMemGetInfo_v2(free_bytes, total); }
int cudaDeviceGetAttribute(int *value, int attribute, int index) { return noted(cuDeviceGetAttribute(value, attribute, index)); }
int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { return cuCtxGetStreamPriorityRange(least, greatest); }
int cudaStreamIsCapturing(void *stream, int *status) { return cuStreamIsCapturing(stream, status); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks); }

/* CUDA 11's structure is the start of CUDA 12's, and only that part is written. */
int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int index) {
    const Gpu *gpu = device(index);
    memset(properties, 0, offsetof(struct cudaDeviceProp, reservedSharedMemPerBlock));
    cuDeviceGetName(properties->name, sizeof properties->name, index);
    cuDeviceTotalMem_v2(&properties->totalGlobalMem, index);
    properties->major = gpu->major;
    properties->minor = gpu->minor;
    properties->multiProcessorCount = gpu->multiprocessors;
    properties->warpSize = attribute_of(gpu, cudaDevAttrWarpSize);
    properties->regsPerBlock = attribute_of(gpu, cudaDevAttrMaxRegistersPerBlock);
    properties->sharedMemPerBlock = attribute_of(gpu, cudaDevAttrMaxSharedMemoryPerBlock);
    properties->sharedMemPerMultiprocessor = attribute_of(gpu, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    properties->maxThreadsPerBlock = attribute_of(gpu, cudaDevAttrMaxThreadsPerBlock);
    properties->maxThreadsPerMultiProcessor = attribute_of(gpu, cudaDevAttrMaxThreadsPerMultiProcessor);
    properties->l2CacheSize = attribute_of(gpu, cudaDevAttrL2CacheSize);
    for (int axis = 0; axis < 3; axis++) {
        properties->maxThreadsDim[axis] = attribute_of(gpu, cudaDevAttrMaxBlockDimX + axis);
        properties->maxGridSize[axis] = attribute_of(gpu, cudaDevAttrMaxGridDimX + axis);
    }
    return start_runtime();
}
int cudaGetDeviceProperties_v2(struct cudaDeviceProp *properties, int index) { return cudaGetDeviceProperties(properties, index); }

/* nvcc makes every library call these two as it is loaded. */
const void **__cudaRegisterFatBinary(const void *image) {
    const void **handle = malloc(sizeof image);
    *handle = image;
    return handle;
}
void __cudaRegisterFunction(const void **handle, const void *function) {
    if (kernel_count == MOST_KERNELS) abort();
    kernels[kernel_count].function = function;
    kernels[kernel_count++].image = *handle;
}

static int judge_kernel(const void *function) {
    for (int index = 0; index < kernel_count; index++)
        if (kernels[index].function == function) return start_runtime() ?: noted(judge_module(kernels[index].image));
    return noted(refuse(cudaErrorInvalidDeviceFunction, "a kernel was never registered"));
}

int cudaLaunchKernel(const void *function) { return judge_kernel(function); }
int cudaGetFuncBySymbol(void **handle, const void *function) { return judge_kernel(function) ?: create(handle); }
int cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *function) {
    memset(attributes, 0, offsetof(struct cudaFuncAttributes, preferredShmemCarveout));
    attributes->maxThreadsPerBlock = 1024;
    attributes->ptxVersion = attributes->binaryVersion = gpu_number();
    return judge_kernel(function);
}
