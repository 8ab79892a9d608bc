/* A stand-in for the NVIDIA driver, built as both NVML and libcuda. It can be listed, and can run nothing.
 *
 * SIM_GPUS    name:major.minor:MiB or name:major.minor:MiB:multiprocessors, several joined by ';'
 * SIM_DRIVER  535.104.05        SIM_CUDA  12020        SIM_LIBCUDA  what libcuda reports, if it differs
 * SIM_USER    pid:MiB of a process on GPU 0            SIM_WDDM     set for a display GPU
 * SIM_FAULT   mismatch, not-loaded, no-device, stub, unknown, lost, hang, crash, cuda-crash, nvml-crash, no-nvml
 *             or old-nvml
 * SIM_NO_VMM  set for GPUs without virtual memory management       SIM_MODE  their compute mode, as a number
 * SIM_BUSY    index:error, as in 0:46;1:2, for GPUs that give no context      SIM_SLOW  seconds that starting takes
 * SIM_NVML_INIT, SIM_CUDA_INIT  the number that starting returns    SIM_HANDLE  that for the last GPU's handle
 *
 * Error numbers are those of nvml.h and cuda.h. Which fault gives which is chosen, not recorded from hardware.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef _WIN32
#define __thread /* there it would need another DLL, and nothing calls from two threads */
#endif

typedef struct { char name[96]; int major, minor, multiprocessors; unsigned long long mib; } Gpu;
typedef struct { unsigned pid; unsigned long long bytes; unsigned instance, compute; } Process;
static Gpu gpus[16];
static int visible[16];

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

static int fault(const char *name) { return !strcmp(setting("SIM_FAULT", ""), name); }

static int count(void) {
    const char *text = setting("SIM_GPUS", "");
    int n = 0, used;
    unsigned mib;
    while (n < 16 && sscanf(text, "%95[^:]:%d.%d:%u%n", gpus[n].name, &gpus[n].major, &gpus[n].minor, &mib, &used) == 4) {
        gpus[n].mib = mib;
        text += used;
        if (sscanf(text, ":%d%n", &gpus[n].multiprocessors, &used) == 1) text += used;
        else gpus[n].multiprocessors = 40;
        text += *text == ';';
        n++;
    }
    return n;
}

static int count_visible(void) {
    const char *text = getenv("CUDA_VISIBLE_DEVICES");
    int all = count() - (fault("lost") || getenv("SIM_HANDLE")), n = 0, index, used;
    if (!text) for (; n < all; n++) visible[n] = n;
    while (text && n < 16 && (sscanf(text, "%d%n", &index, &used) == 1 || sscanf(text, "GPU-%2x%*[^,]%n", &index, &used) == 1)) {
        if (index < 0 || index >= all) break;
        visible[n++] = index;
        text += used + (text[used] == ',');
    }
    return n;
}

static void misbehave(void) {
    if (getenv("SIM_SLOW")) sleep(atoi(getenv("SIM_SLOW")));
    while (fault("hang")) sleep(1);
    if (fault("crash")) *(volatile int *)0 = 0;
}

static int copy(char *target, unsigned size, const char *text) { snprintf(target, size, "%s", text); return 0; }

int nvmlInit_v2(void) {
    misbehave();
    if (fault("nvml-crash")) abort();
    return fault("mismatch") ? 18 : fault("not-loaded") ? 9 : fault("no-nvml") ? 12 : atoi(setting("SIM_NVML_INIT", "0"));
}
int nvmlInitWithFlags(unsigned flags) { return fault("old-nvml") ? 13 : nvmlInit_v2(); }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "simulated error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return copy(text, size, setting("SIM_DRIVER", "")); }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = atoi(setting("SIM_CUDA", "0")); return fault("old-nvml") ? 13 : 0; }
int nvmlDeviceGetCount_v2(unsigned *n) { *n = count(); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu **gpu) {
    *gpu = gpus + index;
    return index + 1 < count() ? 0 : fault("lost") ? 15 : atoi(setting("SIM_HANDLE", "0"));
}
int nvmlDeviceGetName(Gpu *gpu, char *text, unsigned size) { return copy(text, size, gpu->name); }
int nvmlDeviceGetUUID(Gpu *gpu, char *text, unsigned size) {
    snprintf(text, size, "GPU-%02x000000-0000-0000-0000-000000000000", (int)(gpu - gpus));
    return 0;
}
int nvmlDeviceGetCudaComputeCapability(Gpu *gpu, int *major, int *minor) {
    *major = gpu->major, *minor = gpu->minor;
    return fault("old-nvml") ? 13 : 0;
}
int nvmlDeviceGetDriverModel(Gpu *gpu, int *now, int *pending) {
    *now = *pending = !getenv("SIM_WDDM");
#ifdef _WIN32
    return 0;
#else
    return 3;
#endif
}
int nvmlDeviceGetComputeRunningProcesses_v3(Gpu *gpu, unsigned *n, Process *list) {
    unsigned pid, mib;
    if (gpu != gpus || sscanf(setting("SIM_USER", ""), "%u:%u", &pid, &mib) != 2) return *n = 0;
    *n = 1;
    if (!list) return 7;
    list->pid = pid, list->bytes = (unsigned long long)mib << 20;
    return 0;
}
int nvmlDeviceGetMemoryInfo(Gpu *gpu, unsigned long long *memory) {
    Process user = {0};
    unsigned n;
    nvmlDeviceGetComputeRunningProcesses_v3(gpu, &n, &user);
    memory[0] = gpu->mib << 20, memory[2] = user.bytes, memory[1] = memory[0] - user.bytes;
    return 0;
}

int cuInit(unsigned flags) {
#ifdef STRAY
    return STRAY;
#endif
    misbehave();
    if (fault("cuda-crash")) abort();
    if (fault("mismatch")) return 803;
    if (fault("stub")) return 34;
    if (fault("unknown")) return 999;
    if (getenv("SIM_CUDA_INIT")) return atoi(getenv("SIM_CUDA_INIT"));
    return fault("not-loaded") || fault("no-device") || !count_visible() ? 100 : 0;
}
static Gpu *device(int index) { count_visible(); return gpus + visible[index]; }
static int driver_version(void) { return atoi(setting("SIM_LIBCUDA", setting("SIM_CUDA", "0"))); }
int cuDriverGetVersion(int *version) { *version = driver_version(); return 0; }
int cuDeviceGetCount(int *n) { *n = count_visible(); return 0; }
int cuDeviceGet(int *handle, int index) { *handle = index; return index < count_visible() ? 0 : 101; }
int cuDeviceGetName(char *text, int size, int index) { return copy(text, size, device(index)->name); }
int cuDeviceGetUuid(char *bytes, int index) { memset(bytes, 0, 16); bytes[0] = device(index) - gpus; return 0; }
int cuDeviceGetPCIBusId(char *text, int size, int index) { snprintf(text, size, "0000:%02x:00.0", (int)(device(index) - gpus) + 1); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int index) { *bytes = device(index)->mib << 20; return 0; }

/* The highest CU_DEVICE_ATTRIBUTE_* in the cuda.h of each release. A driver refuses a later one. */
static const struct { int cuda, last; } ATTRIBUTES[] = {
    {0, 101},     {10020, 105}, {11000, 111}, {11010, 113}, {11020, 115}, {11030, 119}, {11060, 121}, {11070, 124},
    {12000, 129}, {12010, 132}, {12020, 134}, {12050, 135}, {12080, 143}, {13000, 147}, {13050, 161},
};

static int last_attribute(void) {
    int last = 0;
    for (unsigned row = 0; row < sizeof ATTRIBUTES / sizeof *ATTRIBUTES; row++)
        if (ATTRIBUTES[row].cuda <= driver_version()) last = ATTRIBUTES[row].last;
    return last;
}

static int attribute_of(const Gpu *gpu, int attribute) {
    switch (attribute) {
    case 1: case 2: case 3: return 1024;       /* threads in a block, and along its x and y */
    case 4: return 64;                         /* along its z */
    case 5: return 2147483647;                 /* blocks along a grid's x */
    case 6: case 7: return 65535;              /* along its y and z */
    case 8: return 49152;                      /* shared memory of a block */
    case 10: return 32;                        /* threads in a warp */
    case 12: case 82: return 65536;            /* registers of a block, and of a multiprocessor */
    case 13: case 36: return 1500000;          /* clock rates */
    case 16: return gpu->multiprocessors;
    case 17: return !!getenv("SIM_WDDM");      /* a time limit on kernels */
    case 20: return atoi(setting("SIM_MODE", "0"));
    case 37: return 384;                       /* the memory bus's width */
    case 38: return 6 << 20;                   /* the L2 cache */
    case 39: return 1536;                      /* threads of a multiprocessor */
    case 41: return 1;                         /* unified addressing */
    case 75: return gpu->major;
    case 76: return gpu->minor;
    case 81: case 97: return 101376;           /* the most shared memory */
    case 102: case 103: return !getenv("SIM_NO_VMM"); /* virtual memory management, and exporting such memory */
    case 106: return 16;                       /* blocks of a multiprocessor */
    case 110: return fault("wsl-rdma");        /* RDMA into such memory */
    case 115: return 1;                        /* memory pools */
    default: return 0;
    }
}

int cuDeviceGetAttribute(int *value, int attribute, int index) {
    if (attribute > last_attribute()) return 1;
    *value = attribute_of(device(index), attribute);
    return 0;
}

/* A context is the address of its GPU's place in `visible`. */
static __thread int *current_context;

static int why_no_context(int index) {
    const char *text = setting("SIM_BUSY", "");
    int busy, error, used;
    for (; sscanf(text, "%d:%d%n", &busy, &error, &used) == 2; text += used + (text[used] == ';'))
        if (gpus + busy == device(index)) return error;
    return 0;
}

static int current_device(void) { return current_context ? current_context - visible : 0; }
int cuDevicePrimaryCtxRetain(int **context, int index) { *context = visible + index; return why_no_context(index); }
int cuDevicePrimaryCtxRelease(int index) { return 0; }
static __thread int *pushed_over;
int cuCtxPushCurrent_v2(int *context) { pushed_over = current_context; current_context = context; return 0; }
int cuCtxPopCurrent_v2(int **context) { if (context) *context = current_context; current_context = pushed_over; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) {
    unsigned long long memory[3];
    nvmlDeviceGetMemoryInfo(device(current_device()), memory);
    *total = memory[0], *free = memory[1];
    return 0;
}

static const struct { int code; const char *name, *text; } ERRORS[] = {
    {1, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {2, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {46, "CUDA_ERROR_DEVICE_UNAVAILABLE", "CUDA-capable device(s) is/are busy or unavailable"},
    {100, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {200, "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
    {209, "CUDA_ERROR_NO_BINARY_FOR_GPU", "no kernel image is available for execution on the device"},
    {218, "CUDA_ERROR_INVALID_PTX", "a PTX JIT compilation failed"},
    {222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "the provided PTX was compiled with an unsupported toolchain."},
    {400, "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
    {500, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {801, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
    {999, "CUDA_ERROR_UNKNOWN", "unknown error"},
};

static unsigned row_of_error(int code) {
    unsigned row = 0;
    while (ERRORS[row].code != code && ERRORS[row].code != 999) row++;
    return row;
}

int cuGetErrorName(int code, const char **text) { *text = ERRORS[row_of_error(code)].name; return 0; }
int cuGetErrorString(int code, const char **text) { *text = ERRORS[row_of_error(code)].text; return 0; }
