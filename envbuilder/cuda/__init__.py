"""What all frameworks share: CUDA's names, and the rules for drivers, GPU code, cuDNN and cuBLAS."""
