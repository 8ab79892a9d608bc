/* A stand-in for the NVIDIA driver, built as both NVML and libcuda. It can be listed, and can run nothing.
 *
 * SIM_GPUS    name:major.minor:MiB, several joined by ';'
 * SIM_DRIVER  535.104.05        SIM_CUDA  12020        SIM_LIBCUDA  what libcuda reports, if it differs
 * SIM_USER    pid:MiB of a process on GPU 0            SIM_WDDM     set for a display GPU
 * SIM_FAULT   mismatch, not-loaded, no-device, stub, unknown, lost, hang, crash, cuda-crash, no-nvml or old-nvml
 * SIM_NVML_INIT, SIM_CUDA_INIT  the number that starting returns    SIM_HANDLE  that for the last GPU's handle
 *
 * Error numbers are those of nvml.h and cuda.h. Which fault gives which is chosen, not recorded from hardware.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct { char name[96]; int major, minor; unsigned long long mib; } Gpu;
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
        gpus[n++].mib = mib;
        text += used + (text[used] == ';');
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
    while (fault("hang")) sleep(1);
    if (fault("crash")) *(volatile int *)0 = 0;
}

static int copy(char *target, unsigned size, const char *text) { snprintf(target, size, "%s", text); return 0; }

int nvmlInit_v2(void) {
    misbehave();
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
int cuDriverGetVersion(int *version) { *version = atoi(setting("SIM_LIBCUDA", setting("SIM_CUDA", "0"))); return 0; }
int cuDeviceGetCount(int *n) { *n = count_visible(); return 0; }
int cuDeviceGet(int *handle, int index) { *handle = index; return index < count_visible() ? 0 : 101; }
int cuDeviceGetName(char *text, int size, int index) { return copy(text, size, device(index)->name); }
int cuDeviceGetUuid(char *bytes, int index) { memset(bytes, 0, 16); bytes[0] = device(index) - gpus; return 0; }
int cuDeviceGetPCIBusId(char *text, int size, int index) { snprintf(text, size, "0000:%02x:00.0", (int)(device(index) - gpus) + 1); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int index) { *bytes = device(index)->mib << 20; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int index) {
    *value = attribute == 75 ? device(index)->major : attribute == 76 ? device(index)->minor
           : attribute == 17 ? !!getenv("SIM_WDDM") : attribute == 10 ? 32 : attribute == 16 ? 40 : 1024;
    return 0;
}
int cuGetErrorName(int code, const char **text) { *text = code == 100 ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN"; return 0; }
int cuGetErrorString(int code, const char **text) { *text = code == 100 ? "no CUDA-capable device is detected" : "unknown error"; return 0; }
