"""What a package's name says about it. conda's names are in lower case, and PyPI's are normalised."""

import re

from envbuilder.cuda.packages import is_cuda_package
from envbuilder.model.specifiers import normalise


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


# Libraries and metapackages. Where PyPI has one of these names, it is mostly another package.
_LIBRARIES = _any_of(r"""
    _.* lib.* .*-(cpp|c|bin|impl|devel|mutex|ng) .*_(mutex|linux-64|win-64|osx-64|osx-arm64) (m2|m2w64|msys2|xorg)-.*
    (aws-c|aws-crt|font|fonts|gst|xcb|qt|qt5|qt6|ffmpeg|mysql|vs20\d\d)[-_].* alsa-lib aom attr aws-checksums blas
    blosc boost brotli brunsli bzip2 c-ares c-blosc2 ca-certificates cairo cfitsio charls cpuonly dav1d dbus expat fftw
    flatbuffers fontconfig freetype fribidi gdk-pixbuf geos gettext gflags giflib glib glib-tools glog gmp gnutls
    graphite2 gstreamer gtk[23] gts harfbuzz hdf[45] icc_rt icu intel-openmp jasper jbig jpeg jxrlib keyutils krb5 lame
    lcms2 lerc llvm-openmp lzo mpc mpfr mpg123 mpi ncurses nettle nomkl nspr nss openblas openh264 openjpeg openssl orc
    pango pcre2? pixman proj pthread-stubs pthreads-win32 python_abi qt re2 readline snappy sqlite tbb tk tzdata ucrt
    utf8proc vc vc14_runtime winpty x26[45] xz yaml zeromq zfp zlib zstd
""")
_PYTHON_PACKAGES_NAMED_LIKE_LIBRARIES = _any_of("librosa libcst libsass libpysal libtmux python-libarchive-c")
# Python packages that only serve conda's own builds of others.
_PARTS_OF_CONDAS_BUILDS = _any_of("mkl mkl-(service|fft|random|umath|include) numpy-base sip pyqt-impl")
# Projects run these, and no wheel brings them.
_PROGRAMS = _any_of("""
    ffmpeg graphviz pandoc imagemagick nodejs openjdk git git-lfs cmake make ninja swig sox tesseract openmpi mpich
    ghostscript bazel
""")
# PyPI has these, or their older releases, only as source that needs system libraries.
_BUILT_ONLY_BY_CONDA = _any_of("cartopy dlib gdal mpi4py openmm pyaudio pycairo pygobject pygraphviz rdkit wxpython")
_INSTALLERS = _any_of(r"""
    pip conda conda-.* mamba libmambapy anaconda anaconda-.* navigator-updater clyent menuinst ruamel-yaml-conda
    pkg-resources distribute
""")
_BACKPORTS = _any_of("""
    argparse asyncio dataclasses enum34 funcsigs functools32 futures ipaddress pathlib subprocess32 typing wsgiref
    backports backports-(weakref|shutil-get-terminal-size|functools-lru-cache)
""")
# The rest of the toolkit, and what PyTorch installs with it. Libraries that only build on CUDA are not among these.
_MORE_OF_CUDA_ON_CONDA = _any_of("""
    cupti nccl cuda-(?!python|bindings|core|pathfinder).* cuda[0-9]+ libnpp.* libcufile.* nsight-.*
    libnv(fatbin|jitlink|jpeg|ptxcompiler|vm)(-.*)?
""")
_MORE_OF_CUDA_ON_PYPI = _any_of(r"""
    nvidia-cuda-.+ nvidia-(cufile|cusparselt|npp|nvfatbin|nvjpeg|nvml-dev|nvptxcompiler|nvshmem|nvtx|nvvm)(-cu\d+)?
""")
_FOR_ONE_SYSTEM = {
    "win32": _any_of("""
        pywin32 pypiwin32 pywinpty pyreadline3? win-inet-pton wincertstore win32-setctime win-unicode-console
        windows-curses comtypes wmi pywinauto twisted-iocpsupport
    """),
    "darwin": _any_of("appnope appscript applaunchservices pyobjc(-.*)?"),
}


def is_library(conda_name: str) -> bool:
    """Return whether a conda package is, by its name, no Python package."""
    return bool(_LIBRARIES.fullmatch(conda_name)) and not _PYTHON_PACKAGES_NAMED_LIKE_LIBRARIES.fullmatch(conda_name)


def is_part_of_condas_builds(name: str) -> bool:
    return bool(_PARTS_OF_CONDAS_BUILDS.fullmatch(normalise(name)))


def stays_in_conda(conda_name: str) -> bool:
    """Return whether projects use this package, and no wheel stands in for it."""
    return bool(_PROGRAMS.fullmatch(conda_name) or _BUILT_ONLY_BY_CONDA.fullmatch(conda_name))


def is_installer(name: str) -> bool:
    """Return whether a package is pip or conda, or comes with one of them."""
    return bool(_INSTALLERS.fullmatch(normalise(name)))


def is_backport(name: str) -> bool:
    """Return whether a package gave an old Python a module that it would now hide."""
    return bool(_BACKPORTS.fullmatch(name))


def is_cuda_on_conda(conda_name: str) -> bool:
    return is_cuda_package(normalise(conda_name)) or bool(_MORE_OF_CUDA_ON_CONDA.fullmatch(conda_name))


def is_cuda_on_pypi(name: str) -> bool:
    return is_cuda_package(name) or bool(_MORE_OF_CUDA_ON_PYPI.fullmatch(name))


def marker_of_only_system(name: str) -> str:
    """Return the marker for a package that serves only Windows or only macOS; empty for any other."""
    systems = [system for system, names in _FOR_ONE_SYSTEM.items() if names.fullmatch(name)]
    return f'sys_platform == "{systems[0]}"' if systems else ""
