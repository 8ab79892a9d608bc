"""How PyTorch, from 1.7, takes the probe's steps. This runs inside the environment, on Python 3.6 or later."""

from typing import Any, List, Sequence, Tuple

from envbuilder.frameworks.probing.libraries import Loaded
from envbuilder.frameworks.probing.protocol import Failure
from envbuilder.frameworks.probing.steps import LEARNING_RATE, Array, Imported, Probe, Tensor

# The orders of the axes that lead from NumPy's reference to PyTorch's layout, and back.
_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_TO_OIHW, _TO_HWIO = (3, 2, 0, 1), (2, 3, 1, 0)


class TorchProbe(Probe):
    TITLE = "PyTorch"
    CPU = "cpu"
    GPU = "cuda:0"
    torch: Any = None

    def load(self) -> Imported:
        import torch

        self.torch = torch
        return Imported(str(torch.__version__), torch.__file__, bool(torch.version.cuda))

    def open_libraries(self) -> Tuple[List[Loaded], List[str]]:
        """The import has opened all but cuDNN's parts. Up to 1.12, most are compiled into PyTorch's own files."""
        if not self.torch.backends.cudnn.version():  # which raises if it is older than the one that was built with
            return self.loaded_libraries(), ["PyTorch was built without cuDNN"]
        return self.with_cudnn_parts()

    def list_gpus(self) -> List[Sequence[int]]:
        cuda = self.torch.cuda
        cuda.init()  # it raises the cause, where is_available() only warns, and device_count() may ask NVML alone
        if not cuda.is_available():
            raise Failure("PyTorch says that CUDA is not available")
        return [cuda.get_device_capability(index) for index in range(cuda.device_count())]

    def fetch(self, tensor: Tensor) -> Tuple[str, Array]:
        return str(tensor.device), tensor.detach().cpu().numpy()

    def _placed(self, array: Array) -> Tensor:
        return self.torch.from_numpy(array.copy()).to(self.device)

    def convolve(self, image: Array, kernel: Array, upstream: Array) -> Sequence[Tensor]:
        image = self._placed(image.transpose(_TO_NCHW)).requires_grad_()
        kernel = self._placed(kernel.transpose(_TO_OIHW)).requires_grad_()
        output = self.torch.nn.functional.conv2d(image, kernel)
        output.backward(self._placed(upstream.transpose(_TO_NCHW)))
        return [output.permute(_TO_NHWC), image.grad.permute(_TO_NHWC), kernel.grad.permute(_TO_HWIO)]

    def calculate(self, array: Array) -> Sequence[Tensor]:
        x = self._placed(array)
        return [x * x + x, x.tanh(), x.exp().sqrt(), x @ x.t()]

    def train(self, inputs: Array, targets: Array) -> Array:
        """Making an optimizer is where PyTorch first imports triton."""
        torch = self.torch
        weights = torch.zeros(inputs.shape[1], targets.shape[1], device=self.device, requires_grad=True)
        optimizer = torch.optim.Adam([weights], lr=LEARNING_RATE)
        torch.nn.functional.mse_loss(self._placed(inputs) @ weights, self._placed(targets)).backward()
        optimizer.step()
        _, values = self.fetch(weights)
        return values

    def fill(self, shape: Tuple[int, int], value: float, last: int) -> Tensor:
        return self.torch.full(shape, value, dtype=self.torch.float32, device=self.device)[-1:, -last:]
