/* cuDNN and cuBLAS offer one way to do anything, which needs no workspace. Their own GPU code is never loaded. */

/* The older interface of cuDNN. */
typedef struct { int algorithm, status; float time; size_t memory; int determinism, math_type, reserved[3]; } Performance;

#define NEEDS_NO_WORKSPACE(name) \
    int name(void *handle, void *a, void *b, void *convolution, void *c, int algorithm, size_t *size) { return *size = 0; }
NEEDS_NO_WORKSPACE(cudnnGetConvolutionForwardWorkspaceSize)
NEEDS_NO_WORKSPACE(cudnnGetConvolutionBackwardDataWorkspaceSize)
NEEDS_NO_WORKSPACE(cudnnGetConvolutionBackwardFilterWorkspaceSize)

#define OFFERS_ONE_ALGORITHM(name) \
    int name(void *handle, void *a, void *b, void *convolution, void *c, int most, int *found, Performance *best) { \
        *found = 1, *best = (Performance){.time = 1}; \
        return 0; \
    }
OFFERS_ONE_ALGORITHM(cudnnGetConvolutionForwardAlgorithm_v7)
OFFERS_ONE_ALGORITHM(cudnnGetConvolutionBackwardDataAlgorithm_v7)
OFFERS_ONE_ALGORITHM(cudnnGetConvolutionBackwardFilterAlgorithm_v7)

int cudnnSetConvolutionMathType(int *convolution, int type) { *convolution = type; return 0; }
int cudnnGetConvolutionMathType(int *convolution, int *type) { *type = *convolution; return 0; }

/* Its graph interface. The numbers are cudnnBackendAttributeType_t and cudnnBackendAttributeName_t. */
enum { TYPE_INT64 = 3, TYPE_DESCRIPTOR = 15, ENGINE_CONFIG_KNOBS = 302, ENGINE_KNOBS = 1302, OPERATION_GRAPH_ENGINES = 802 };

int cudnnBackendCreateDescriptor(int kind, void **descriptor) { return create(descriptor); }
int cudnnBackendGetAttribute(void *descriptor, int attribute, int type, int64_t most, int64_t *found, void *values) {
    int is_knob_list = attribute == ENGINE_CONFIG_KNOBS || attribute == ENGINE_KNOBS;
    int has_one = type == TYPE_INT64 || (type == TYPE_DESCRIPTOR && !is_knob_list);
    if (found) *found = has_one;
    if (type == TYPE_INT64 && values && most) *(int64_t *)values = attribute == OPERATION_GRAPH_ENGINES;
    return 0;
}

/* cuBLAS. */
int cublasGetMathMode(void *handle, int *mode) { return *mode = 0; }
int cublasGetPointerMode_v2(void *handle, int *mode) { return *mode = 0; }
int cublasGetStream_v2(void *handle, void **stream) { *stream = NULL; return 0; }

typedef struct { uint64_t algorithm[8]; size_t workspace; int status; float waves; int reserved[4]; } Heuristic;

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d, void *preference,
                                   int most, Heuristic *best, int *found) {
    *found = 1, *best = (Heuristic){.waves = 1};
    return 0;
}
