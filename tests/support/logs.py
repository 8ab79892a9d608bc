"""Lines such as TensorFlow and nvidia-smi print."""

NO_ALGORITHM = "W tensorflow/core/framework/op_kernel.cc:1763] OP_REQUIRES failed at conv_ops.cc:1106 : Not found: No algorithm worked!\n"
NO_LIBRARY = "2021-01-02 03:04:05.678: W tensorflow/stream_executor/platform/default/dso_loader.cc:60] Could not load dynamic library '{}'; dlerror: not found\n"
CREATED = (
    "2023-01-02 03:04:05.678: I tensorflow/core/common_runtime/gpu/gpu_device.cc:1616] Created device /job:localhost/replica:0/task:0/"
    "device:GPU:0 with 9000 MB memory:  -> device: 0, name: NVIDIA GeForce GTX 1080 Ti, pci bus id: 0000:01:00.0, compute capability: 6.1\n"
)
PASCAL_LOG = CREATED + "2023-01-02 03:04:06.1: I cuda_dnn.cc:384] Loaded cuDNN version 91100\n" + NO_ALGORITHM
NOISE = """E0000 00:00:1.2 cuda_dnn.cc:8579] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN
I cuda_executor.cc:998] successful NUMA node read from SysFS had negative value (-1)
W py_utils.cc:38] TF-TRT Warning: Could not find TensorRT
I cpu_feature_guard.cc:210] This TensorFlow binary is optimized to use available CPU instructions
"""
TRAINED = "10/10 [====] - 1s 5ms/step - loss: 0.3\n"
SMI = """| NVIDIA-SMI 535.104.05   Driver Version: 535.104.05   CUDA Version: 12.2     |
|   0  {:<19} Off  | 00000000:00:04.0 Off |                    0 |
| N/A   44C    P0    70W / 149W |  {}MiB / 15360MiB |      0%      Default |
"""
