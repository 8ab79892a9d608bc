/* Contexts, streams and kernels. Every kernel has finished as soon as it is launched. */

int cuDeviceComputeCapability(int *major, int *minor, int index) {
    *major = device(index)->major, *minor = device(index)->minor;
    return 0;
}
int cuDeviceCanAccessPeer(int *can) { return *can = 0; }
static int has_runtime_allocated; /* PyTorch waits for the streams of a GPU only if its context is active */
int cuDevicePrimaryCtxGetState(int index, unsigned *flags, int *is_active) {
    *flags = 0, *is_active = has_runtime_allocated;
    return 0;
}

int cuCtxSetCurrent(int *context) { current_context = context; return 0; }
int cuCtxGetCurrent(int **context) { *context = current_context; return 0; }
int cuCtxGetDevice(int *index) { *index = current_device(); return 0; }
int cuCtxGetStreamPriorityRange(int *least, int *greatest) { return *least = *greatest = 0; }
int cuStreamGetCtx(void *stream, int **context) { return cuCtxGetCurrent(context); }

int cuFuncGetAttribute(int *value) { *value = 16; return 0; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { *blocks = 4; return 0; }
int cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { *blocks = 4; return 0; }
int cuEventElapsedTime(float *milliseconds) { *milliseconds = 1; return 0; }
int cuEventElapsedTime_v2(float *milliseconds) { return cuEventElapsedTime(milliseconds); }

int cuLaunchHostFunc(void *stream, void (*function)(void *), void *argument) { function(argument); return 0; }
int cuStreamAddCallback(void *stream, void (*function)(void *, int, void *), void *argument) {
    function(stream, 0, argument);
    return 0;
}

/* Work is never captured from a stream, but whoever tries gets a graph with one node. */
int cuStreamIsCapturing(void *stream, int *status) { return *status = 0; }
static __thread void *capturing_into;
int cuStreamBeginCaptureToGraph(void *stream, void *graph) { capturing_into = graph; return 0; }
int cuStreamEndCapture(void *stream, void **graph) {
    *graph = capturing_into, capturing_into = NULL;
    return *graph ? 0 : create(graph);
}
int cuGraphGetNodes(void *graph, void **nodes, size_t *count) { *count = 1; return nodes ? create(nodes) : 0; }
int cuGraphGetRootNodes(void *graph, void **nodes, size_t *count) { return cuGraphGetNodes(graph, nodes, count); }

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, Gpu **gpu) { *gpu = device(current_device()); return 0; }
