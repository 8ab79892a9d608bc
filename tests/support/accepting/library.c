/* A driver that accepts work and computes nothing, so that a real framework creates its device and compiles its
 * kernels. It refuses what NVIDIA documents a real driver to refuse. ../driver.c lists its variables; besides those:
 *
 * SIM_RUNTIME  the version of the environment's CUDA runtime, such as 12090
 * SIM_FAULT    also wsl-rdma and wsl-large, two faults of WSL2's driver that memory.c describes
 *
 * It is preloaded. The environment's real libraries are still opened, and still give their versions; this file takes
 * over their other functions as the framework looks them up.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>

#include "../driver.c"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Say why a call is refused, and return its error number. */
static int refuse(int error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("simulated driver: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    return error;
}

static int succeed(void) { return 0; }
static int create(void **handle) { *handle = calloc(1, 256); return 0; }

#include "modules.c"
#include "memory.c"
#include "execution.c"
#include "runtime.c"
#include "math_libraries.c"

/* The release that brought each function of the driver. It is generated from NVIDIA's cudaTypedefs.h. */
static const struct { const char *name; int cuda; } ENTRY_POINTS[] = {
#include "entry_points.inc"
};

static int starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }
static int is_of_driver(const char *name) { return starts_with(name, "cu") && name[2] >= 'A' && name[2] <= 'Z'; }

static int is_of_library(const char *name) {
    const char *prefixes[] = {"cuda", "__cuda", "cudnn", "cublas", "cufft", "curand", "cusolver", "cusparse"};
    for (unsigned index = 0; index < COUNT(prefixes); index++)
        if (starts_with(name, prefixes[index])) return 1;
    return 0;
}

/* These need no driver, so the real library answers them. */
static int only_describes(const char *name) {
    const char *parts[] = {"GetVersion", "GetCudartVersion", "GetProperty", "GetError", "GetStatus", "GetLastErrorString"};
    for (unsigned index = 0; index < COUNT(parts); index++)
        if (strstr(name, parts[index])) return 1;
    return 0;
}

static int is_newer_than_driver(const char *name) {
    for (unsigned row = 0; row < COUNT(ENTRY_POINTS); row++)
        if (!strcmp(ENTRY_POINTS[row].name, name)) return ENTRY_POINTS[row].cuda > driver_version();
    return 0;
}

typedef void *Lookup(void *, const char *);

static Lookup *real_dlsym(void) {
    static Lookup *found;
    if (!found) found = (Lookup *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return found;
}

static void *own_function(const char *name) {
    static void *self;
    Dl_info info;
    if (!self && dladdr(own_function, &info)) self = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    return real_dlsym()(self, name);
}

/* Most functions need only succeed. Those that make something return it through their first argument. */
static void *idle_function(const char *name) {
    int makes_something = strstr(name, "Create") || strstr(name, "Instantiate") || starts_with(name, "cuGraphAdd");
    return makes_something && !strstr(name, "Dependencies") ? (void *)create : (void *)succeed;
}

/* For the library that `build_for_linkers` makes. */
int idle_call(const char *name, void **first) { return ((int (*)(void **))idle_function(name))(first); }

static void *driver_function(const char *name) {
    if (is_newer_than_driver(name)) return own_function("newer than this driver"); /* NULL, with dlerror set */
    return own_function(name) ?: idle_function(name);
}

static void *library_function(void *library, const char *name) {
    void *own = own_function(name), *real = real_dlsym()(library, name);
    if (!real) return NULL;
    return own ?: only_describes(name) ? real : idle_function(name);
}

void *dlsym(void *library, const char *name) {
    if (is_of_driver(name)) return driver_function(name);
    if (is_of_library(name)) return library_function(library, name);
    return real_dlsym()(library, name); /* a tail call, since RTLD_NEXT depends on who asks */
}

int cuGetProcAddress(const char *name, void **function) {
    char revised[128];
    snprintf(revised, sizeof revised, "%s_v2", name);
    *function = own_function(revised) ?: driver_function(name);
    return *function ? 0 : 500;
}
int cuGetProcAddress_v2(const char *name, void **function, int cuda, uint64_t flags, int *outcome) {
    int error = cuGetProcAddress(name, function);
    if (outcome) *outcome = error != 0;
    return error;
}

/* NVIDIA's own libraries ask for undocumented tables, which is why they cannot run over this driver. */
int cuGetExportTable(void) { return 801; }
