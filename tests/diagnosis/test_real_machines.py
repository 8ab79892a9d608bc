"""What real TensorFlow prints on healthy but unusual machines is given its own cause."""

import pytest

from envbuilder.diagnosis.logs import diagnose_text

NO_VMM = (
    "RuntimeError: Bad StatusOr access: INTERNAL: Device 0 does not support CUDA Virtual Memory Management (VMM). "
    "VMM is required for device memory allocation in XLA."
)
REFUSED = (
    "E0000 cuda_executor.cc:1365] [0] Failed to allocate device memory of 2.00MiB (2097152 bytes): INTERNAL: : "
    "CUDA_ERROR_UNKNOWN: unknown error\nInternalError: Failed copying input tensor: Dst tensor is not initialized."
)


@pytest.mark.parametrize(("log", "code"), [(NO_VMM, "log-no-vmm"), (REFUSED, "log-vmm-refused")])
def test_a_failure_of_the_allocator_is_not_blamed_on_a_lack_of_memory(catalog, log, code):
    errors = [item for item in diagnose_text(log, catalog).findings if item.severity == "error"]
    assert errors[0].code == code and "gpu-memory" not in [item.cause for item in errors]


@pytest.mark.parametrize(
    "line",
    [
        "Could not load symbol cublasGetSmCountTarget from cublas64_11.dll. Error code 127",
        "Could not load symbol cublasGetSmCountTarget from libcublas.so.11. Error: /env/lib/libcublas.so.11: "
        "undefined symbol: cublasGetSmCountTarget",
    ],
)
def test_a_function_that_cudnn_does_without_is_harmless(catalog, line):
    findings = diagnose_text(line, catalog).findings
    assert [(item.code, item.severity) for item in findings] == [("log-optional-cublas-symbol", "note")]
