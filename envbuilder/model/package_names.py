"""The names that one package has on conda-forge and on PyPI."""

from envbuilder.model.specifiers import normalise

# The commonest packages whose name on conda-forge is not their name on PyPI.
_PYPI_NAMES = {
    "python-flatbuffers": "flatbuffers",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "opencv": "opencv-python",
    "py-opencv": "opencv-python",
    "pytables": "tables",
    "pytorch": "torch",
    "pyg": "torch-geometric",
    "pytorch_geometric": "torch-geometric",
    "pytorch_scatter": "torch-scatter",
    "pytorch_sparse": "torch-sparse",
    "pytorch_cluster": "torch-cluster",
    "ignite": "pytorch-ignite",
    "python-tzdata": "tzdata",
    "python-graphviz": "graphviz",
    "brotli-python": "brotli",
    "dask-core": "dask",
    "docker-py": "docker",
    "py-xgboost": "xgboost",
    "pyqt": "pyqt5",
    "python-blosc": "blosc",
    "python-build": "build",
    "python-duckdb": "duckdb",
    "python-fastjsonschema": "fastjsonschema",
    "python-kaleido": "kaleido",
    "python-libarchive-c": "libarchive-c",
    "python-lmdb": "lmdb",
    "python-xxhash": "xxhash",
    "ray-core": "ray",
    "redis-py": "redis",
    "seaborn-base": "seaborn",
}
# `normalise` gives the PyPI name of ml_dtypes, but nothing leads back.
_CONDA_NAMES = {pypi: conda for conda, pypi in _PYPI_NAMES.items()} | {"ml-dtypes": "ml_dtypes"}


def pypi_name(on_conda: str) -> str:
    """Return the normalised name on PyPI of a Python package from conda."""
    return _PYPI_NAMES.get(on_conda, normalise(on_conda))


def conda_name(on_pypi: str) -> str:
    """Return the name on conda-forge of a package from PyPI."""
    return _CONDA_NAMES.get(on_pypi, on_pypi)
