/* The GPU's memory is the host's. Pages that nothing touches cost nothing. */
#include <sys/mman.h>

enum { OUT_OF_MEMORY = 2, NOT_SUPPORTED = 801, GRANULE = 2 << 20 };

static void *reserve(size_t size) {
    char *start = mmap(NULL, size + GRANULE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start + (GRANULE - (uintptr_t)start % GRANULE) % GRANULE;
}

static int fits(size_t size) {
    size_t free_bytes, total;
    cuMemGetInfo_v2(&free_bytes, &total);
    return size <= free_bytes;
}

int cuMemAlloc_v2(void **address, size_t size) {
    if (!fits(size)) return OUT_OF_MEMORY;
    *address = reserve(size);
    return 0;
}
int cuMemAllocManaged(void **address, size_t size) { return cuMemAlloc_v2(address, size); }
int cuMemAllocAsync(void **address, size_t size) { return cuMemAlloc_v2(address, size); }
int cuMemAllocFromPoolAsync(void **address, size_t size) { return cuMemAlloc_v2(address, size); }
int cuMemHostAlloc(void **address, size_t size) { *address = reserve(size); return 0; }
int cuDeviceGetDefaultMemPool(void **pool) { return create(pool); }

/* Every address belongs to the current GPU. The numbers are CUpointer_attribute. */
int cuPointerGetAttribute(void *value, int attribute) {
    enum { CONTEXT = 1, MEMORY_TYPE = 2, DEVICE_ORDINAL = 9, DEVICE_MEMORY = 2 };
    if (attribute == CONTEXT) *(int **)value = visible + current_device();
    if (attribute == MEMORY_TYPE) *(int *)value = DEVICE_MEMORY;
    if (attribute == DEVICE_ORDINAL) *(int *)value = current_device();
    return 0;
}

int cuModuleGetGlobal_v2(void **address, size_t *size) {
    if (address) *address = reserve(GRANULE);
    if (size) *size = 64;
    return 0;
}

/* Virtual memory management. WSL2's driver has been reported to fail in it in two ways:
 * wsl-rdma   it offers RDMA into such memory, and then cannot give access to memory that asked for it
 * wsl-large  it cannot make 4 GiB or more that can be exported
 */
typedef struct { int type, handle_types, location[2]; void *metadata; unsigned char compression, has_rdma; } Properties;
static __thread int last_has_rdma;

int cuMemGetAllocationGranularity(size_t *size) { *size = GRANULE; return 0; }
int cuMemAddressReserve(void **address, size_t size) { *address = reserve(size); return 0; }
int cuMemCreate(void **handle, size_t size, const Properties *properties) {
    if (getenv("SIM_NO_VMM")) return refuse(NOT_SUPPORTED, "this GPU has no virtual memory management");
    if (!fits(size) || (fault("wsl-large") && properties->handle_types && size >= 4ull << 30)) return OUT_OF_MEMORY;
    last_has_rdma = properties->has_rdma;
    return create(handle);
}
int cuMemSetAccess(void) { return fault("wsl-rdma") && last_has_rdma ? 999 : 0; }

#define COPIES(name) int name(void *to, const void *from, size_t size) { memmove(to, from, size); return 0; }
COPIES(cuMemcpy)
COPIES(cuMemcpyAsync)
COPIES(cuMemcpyHtoD_v2)
COPIES(cuMemcpyDtoH_v2)
COPIES(cuMemcpyDtoD_v2)
COPIES(cuMemcpyHtoDAsync_v2)
COPIES(cuMemcpyDtoHAsync_v2)
COPIES(cuMemcpyDtoDAsync_v2)
COPIES(cudaMemcpy)
COPIES(cudaMemcpyAsync)

#define FILLS(name, Value) \
    int name(Value *to, Value value, size_t count) { while (count--) *to++ = value; return 0; }
FILLS(cuMemsetD8_v2, uint8_t)
FILLS(cuMemsetD8Async, uint8_t)
FILLS(cuMemsetD32_v2, uint32_t)
FILLS(cuMemsetD32Async, uint32_t)
FILLS(cudaMemsetAsync, uint8_t)
