/* Load a module only if this GPU, under this driver, could run it.
 *
 * The rules are those of NVIDIA's CUDA C++ Programming Guide ("Binary Compatibility", "PTX Compatibility") and of the
 * PTX ISA's release notes. Nothing here comes from envbuilder's own rules or tables.
 */

enum { INVALID_IMAGE = 200, NO_BINARY_FOR_GPU = 209, INVALID_PTX = 218, UNSUPPORTED_PTX_VERSION = 222, INVALID_HANDLE = 400 };
enum { PTX_HEAD = 4096 }; /* bytes within which PTX states its version and its target */

/* The newest PTX, as 10 * major + minor, that the compiler of each CUDA release reads. */
static const struct { int cuda, isa; } PTX_VERSIONS[] = {
    {10000, 63}, {10010, 64}, {10020, 65}, {11000, 70}, {11010, 71}, {11020, 72}, {11030, 73}, {11040, 74},
    {11050, 75}, {11060, 76}, {11070, 77}, {11080, 78}, {12000, 80}, {12010, 81}, {12020, 82}, {12030, 83},
    {12040, 84}, {12050, 85}, {12070, 86}, {12080, 87}, {12090, 88}, {13000, 90}, {13010, 91}, {13020, 92},
    {13030, 93}, {13040, 94},
};

/* What code was made for: sm_90 is {90, 0}, and sm_90a is {90, 'a'}. */
typedef struct { int number; char suffix; } Target;

typedef struct { uint32_t magic; uint16_t version, header_size; uint64_t size; } Container;
typedef struct {
    uint16_t kind, unknown;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size, options;
    uint16_t minor, major;
    uint32_t target, name_offset, name_size;
    uint64_t flags;
} Entry;
enum { CONTAINER_MAGIC = 0xBA55ED50, WRAPPER_MAGIC = 0x466243B1, PTX_ENTRY = 1, SASS_ENTRY = 2 };
enum { IS_LZ4 = 0x2000, IS_ZSTD = 0x8000, HAS_SUFFIX_A = 0x100000, HAS_SUFFIX_F = 0x200000 };

static int gpu_number(void) { return 10 * device(current_device())->major + device(current_device())->minor; }

static int newest_ptx(void) {
    int isa = 0;
    for (unsigned row = 0; row < COUNT(PTX_VERSIONS); row++)
        if (PTX_VERSIONS[row].cuda <= driver_version()) isa = PTX_VERSIONS[row].isa;
    return isa;
}

/* Machine code runs on the same major with the same minor or a later one; with the suffix a, on that GPU alone. */
static int sass_runs(Target target) {
    int gpu = gpu_number();
    return target.suffix == 'a' ? gpu == target.number : gpu >= target.number && gpu / 10 == target.number / 10;
}

/* PTX compiles for any later GPU, unless it has a suffix. */
static int ptx_compiles(Target target) { return target.suffix ? sass_runs(target) : gpu_number() >= target.number; }

static int judge_ptx(const char *text) {
    const char *version = strstr(text, ".version "), *target_line = strstr(text, ".target sm_");
    int major, minor;
    Target target = {0};
    if (!version || !target_line || sscanf(version, ".version %d.%d", &major, &minor) != 2)
        return refuse(INVALID_IMAGE, "the module is neither PTX, a cubin nor a fat binary");
    sscanf(target_line, ".target sm_%d%c", &target.number, &target.suffix);
    if (target.suffix != 'a' && target.suffix != 'f') target.suffix = 0;

    if (10 * major + minor > newest_ptx()) {
        int error = driver_version() >= 11010 ? UNSUPPORTED_PTX_VERSION : INVALID_PTX; /* the former came with 11.1 */
        return refuse(error, "PTX %d.%d is newer than this driver's %d.%d", major, minor, newest_ptx() / 10, newest_ptx() % 10);
    }
    if (!ptx_compiles(target))
        return refuse(INVALID_PTX, "PTX for sm_%d%.1s does not compile for sm_%d", target.number, &target.suffix, gpu_number());
    return 0;
}

/* A cubin is an ELF file whose flags name its target. Their layout changed with version 8 of its ABI.
 * CUDA 13 keeps the suffix elsewhere, so its cubins are taken to have none. */
static int judge_cubin(const unsigned char *elf) {
    uint32_t flags;
    memcpy(&flags, elf + 48, sizeof flags);
    int is_new_layout = elf[8] >= 8;
    Target target = {(is_new_layout ? flags >> 8 : flags) & 0xff, flags & (is_new_layout ? 0x8 : 0x800) ? 'a' : 0};
    if (sass_runs(target)) return 0;
    return refuse(NO_BINARY_FOR_GPU, "SASS for sm_%d%.1s does not run on sm_%d", target.number, &target.suffix, gpu_number());
}

/* Unpack the start of an entry's PTX, with the system's own LZ4 or zstd. */
static int unpack_ptx_head(const Entry *entry, char *head) {
    const char *packed = (const char *)entry + entry->header_size;
    if (entry->flags & IS_LZ4) {
        int (*unpack)(const char *, char *, int, int, int) = dlsym(dlopen("liblz4.so.1", RTLD_NOW), "LZ4_decompress_safe_partial");
        return unpack && unpack(packed, head, entry->compressed_size, PTX_HEAD, PTX_HEAD) > 0;
    }
    if (entry->flags & IS_ZSTD) {
        size_t (*unpack)(void *, size_t, const void *, size_t) = dlsym(dlopen("libzstd.so.1", RTLD_NOW), "ZSTD_decompress");
        uint64_t whole_size;
        memcpy(&whole_size, (const char *)entry + 56, sizeof whole_size);
        char *whole = calloc(1, whole_size + PTX_HEAD);
        int is_whole = unpack && unpack(whole, whole_size, packed, entry->compressed_size) <= whole_size;
        memcpy(head, whole, PTX_HEAD);
        free(whole);
        return is_whole;
    }
    memcpy(head, packed, entry->size < PTX_HEAD ? entry->size : PTX_HEAD);
    return 1;
}

/* Take any machine code that runs. Failing that, compile the PTX whose label is closest to the GPU. */
static int judge_fat_binary(const Container *container) {
    const char *start = (const char *)container + container->header_size;
    const Entry *best_ptx = NULL;
    for (const char *place = start; place < start + container->size;) {
        const Entry *entry = (const Entry *)place;
        Target label = {entry->target, entry->flags & HAS_SUFFIX_A ? 'a' : entry->flags & HAS_SUFFIX_F ? 'f' : 0};
        if (entry->kind == SASS_ENTRY && sass_runs(label)) return 0;
        if (entry->kind == PTX_ENTRY && ptx_compiles(label) && (!best_ptx || entry->target > best_ptx->target)) best_ptx = entry;
        place += entry->header_size + entry->size;
    }
    if (!best_ptx) return refuse(NO_BINARY_FOR_GPU, "a module has neither SASS nor PTX for sm_%d", gpu_number());

    char head[PTX_HEAD + 1] = {0};
    if (!unpack_ptx_head(best_ptx, head)) {
        refuse(0, "cannot unpack PTX; are liblz4 and libzstd installed?");
        abort();
    }
    return judge_ptx(head);
}

static int judge_module(const void *image) {
    uint32_t magic;
    memcpy(&magic, image, sizeof magic);
    if (magic == WRAPPER_MAGIC) return judge_module(((const void *const *)image)[1]);
    if (magic == CONTAINER_MAGIC) return judge_fat_binary(image);
    return memcmp(image, "\177ELF", 4) ? judge_ptx(image) : judge_cubin(image);
}

static int load(void **module, const void *image) { return judge_module(image) ?: create(module); }
int cuModuleLoadData(void **module, const void *image) { return load(module, image); }
int cuModuleLoadDataEx(void **module, const void *image) { return load(module, image); }
int cuModuleLoadFatBinary(void **module, const void *image) { return load(module, image); }
int cuLibraryLoadData(void **library, const void *image) { return load(library, image); }
int cuModuleGetFunction(void **function, void *module) { return module ? create(function) : INVALID_HANDLE; }
int cuLibraryGetKernel(void **kernel) { return create(kernel); }
int cuLibraryGetModule(void **module) { return create(module); }
int cuKernelGetFunction(void **function) { return create(function); }

/* Some callers only log that a module did not load, and go on to this. */
int cuLaunchKernel(void *function) { return function ? 0 : INVALID_HANDLE; }

/* Linking judges each part, and gives back the last. */
typedef struct { void *image; size_t size; } Link;

int cuLinkCreate_v2(unsigned count, void *options, void *values, void **link) { return create(link); }
int cuLinkAddData_v2(Link *link, int kind, const void *image, size_t size) {
    link->image = memcpy(calloc(1, size + 1), image, size), link->size = size;
    return judge_module(link->image);
}
int cuLinkComplete(Link *link, void **image, size_t *size) { *image = link->image, *size = link->size; return 0; }
