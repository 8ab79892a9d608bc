/* The listing driver, with the strict driver's judgement of modules. Unlike the latter, it needs nothing from PyPI.
 *
 * SIM_LOADING  everything, nothing, error, crash or hang, in place of that judgement
 * SIM_KERNEL   right, to work out on the CPU what tools/hardware/kernel.py would; or fault. Otherwise it does nothing
 */
#include <dlfcn.h>
#include <stdint.h>

#include "../support/driver.c"

#define COUNT(array) (sizeof(array) / sizeof *(array))
static int refuse(int error, const char *format, ...) { return error; }
static int create(void **handle) { *handle = calloc(1, 8); return 0; }

#define cuModuleLoadData load_strictly
#define cuLaunchKernel launch_idly
#include "../support/accepting/modules.c"
#undef cuModuleLoadData
#undef cuLaunchKernel

static int is_set_to(const char *name, const char *value) { return !strcmp(setting(name, ""), value); }

int cuModuleLoadData(void **module, const void *image) {
    if (is_set_to("SIM_LOADING", "everything")) return create(module);
    if (is_set_to("SIM_LOADING", "nothing") || getenv("CUDA_FORCE_PTX_JIT")) return NO_BINARY_FOR_GPU;
    if (is_set_to("SIM_LOADING", "error")) return 999;
    if (is_set_to("SIM_LOADING", "crash") && !memcmp(image, "//", 2)) abort();
    while (is_set_to("SIM_LOADING", "hang")) sleep(1);
    return load_strictly(module, image);
}

int cuLaunchKernel(void *function, int gx, int gy, int gz, int bx, int by, int bz, int shared, void *stream, void **parameters) {
    if (is_set_to("SIM_KERNEL", "right")) **(uint32_t **)parameters[0] = 3 * *(uint32_t *)parameters[1] + 1;
    return is_set_to("SIM_KERNEL", "fault") ? 700 : 0;
}

int cuMemAlloc_v2(void **address, size_t size) { return create(address); }
int cuMemsetD32_v2(uint32_t *address, uint32_t value, size_t count) { *address = value; return 0; }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size) { memcpy(to, from, size); return 0; }
