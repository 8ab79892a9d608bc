"""The kernel that every module holds, and the targets that it is made for."""

from envbuilder.model.versions import Numbers, show

NAME = "triple_plus_one"
# The comment must stay: nvFatbin drops the first line of a text, whatever it holds.
_TEXT = """\
// Writes 3 * number + 1 to an address.

.version {isa}
.target sm_{target}
.address_size 64

.visible .entry {name}(.param .u64 address, .param .u32 number)
{{
    .reg .u64 %place;
    .reg .u32 %value;
    ld.param.u64 %place, [address];
    ld.param.u32 %value, [number];
    cvta.to.global.u64 %place, %place;
    mad.lo.u32 %value, %value, 3, 1;
    st.global.u32 [%place], %value;
    ret;
}}
"""

# Each target, the oldest first, with the first PTX version in which ptxas takes it. Those of Jetson boards are left
# out, since NVIDIA promises nothing about their code on other GPUs.
TARGETS: dict[str, Numbers] = {
    "35": (3, 1),
    "37": (4, 1),
    "50": (4, 0),
    "52": (4, 1),
    "60": (5, 0),
    "61": (5, 0),
    "70": (6, 0),
    "75": (6, 3),
    "80": (7, 0),
    "86": (7, 1),
    "89": (7, 8),
    "90": (7, 8),
    "90a": (8, 0),
    "100": (8, 6),
    "100a": (8, 6),
    "100f": (8, 8),
    "103": (8, 8),
    "103a": (8, 8),
    "103f": (8, 8),
    "120": (8, 7),
    "120a": (8, 7),
    "120f": (8, 8),
    "121": (8, 8),
    "121a": (8, 8),
}


def ptx(target: str, isa: Numbers = ()) -> bytes:
    """Return the kernel's text, by default in the oldest version that has its target."""
    return _TEXT.format(name=NAME, target=target, isa=show(isa or TARGETS[target])).encode()


def result_for(number: int) -> int:
    """Return what the kernel writes when it is given `number`."""
    return 3 * number + 1
