"""The numbers that a framework is given, and NumPy's answers for them."""

from typing import Any, Tuple

from envbuilder.frameworks.probing.protocol import Failure

# Relative to the largest value. Winograd and FFT convolutions in float32 stay well inside it.
TOLERANCE = 2e-3


def compare_values(what: str, values: Any, expected: Any) -> None:
    """Check an array against NumPy's. A wrong cuDNN gives NaN or wrong numbers, and no error."""
    import numpy

    if values.shape != expected.shape:
        raise Failure("{} has shape {}, not {}".format(what, values.shape, expected.shape))
    if not numpy.isfinite(values).all():
        raise Failure("{} holds NaN or infinity".format(what))
    error = float(numpy.abs(values - expected).max() / numpy.abs(expected).max())
    if error > TOLERANCE:
        raise Failure("{} differs from NumPy's by {:.2g} of its largest value".format(what, error))


def reference_convolution(image: Any, kernel: Any, upstream: Any) -> Tuple[Any, Any, Any]:
    """The output, and the gradients of sum(output * upstream) for the image and the kernel, in float64.

    Images are NHWC, and the kernel is HWIO.
    """
    import numpy

    image, kernel, upstream = (array.astype("float64") for array in (image, kernel, upstream))
    output, for_image, for_kernel = (numpy.zeros_like(array) for array in (upstream, image, kernel))
    height, width = upstream.shape[1:3]
    for row in range(kernel.shape[0]):
        for column in range(kernel.shape[1]):
            window = (slice(None), slice(row, row + height), slice(column, column + width))
            output += numpy.einsum("nhwc,co->nhwo", image[window], kernel[row, column])
            for_image[window] += numpy.einsum("nhwo,co->nhwc", upstream, kernel[row, column])
            for_kernel[row, column] = numpy.einsum("nhwc,nhwo->co", image[window], upstream)
    return output, for_image, for_kernel


def random_array(*shape: int) -> Any:
    """Return numbers between -1 and 1, with so few bits that TensorFloat-32 holds them exactly."""
    import numpy

    return (numpy.random.RandomState(sum(shape)).randint(-256, 257, shape) / 256).astype("float32")
