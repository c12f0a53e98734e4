"""The emulated boards on which the Cortex-M targets run, and the files by which tensors reach them."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

QEMU = ("qemu-system-arm", "-display", "none", "-nic", "none", "-semihosting")
MOST_AXES, MEMORY_BYTES = 16, 16 << 20
DESCRIPTOR = struct.Struct(f"<{MOST_AXES + 3}I")  # an IngotTensor


@dataclass(frozen=True)
class Board:
    machine: str
    core: tuple[str, ...]
    memory: int  # the address of its largest RAM
    counter: int
    ticks_per_instruction: float

    @property
    def compiler(self) -> tuple[str, ...]:
        return ("arm-none-eabi-gcc", "-mthumb", "-mfloat-abi=hard", *self.core)

    @property
    def linking(self) -> tuple[str, ...]:
        places = f"-Wl,--section-start=.vectors=0,-Ttext-segment={self.memory:#x}"
        macros = (f"-DCOUNTER={self.counter:#x}", f"-DMEMORY_END={self.memory + MEMORY_BYTES:#x}")
        start = ("-x", "c", str(Path(__file__).with_name("board_start.c.in")), "-x", "none")
        return (*macros, *start, "--specs=rdimon.specs", places, "-lm")

    @property
    def runner(self) -> tuple[str, ...]:
        return (*QEMU, "-M", self.machine, "-icount", "shift=7", "-kernel")


BOARDS = {
    "cortex_m4": Board("mps2-an386", ("-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16"), 0x21000000, 0x40028018, 3.2),
    "cortex_m55": Board("mps3-an547", ("-mcpu=cortex-m55",), 0x60000000, 0x49302018, 2.56),
}


def write_main(folder: Path, name: str) -> Path:
    path = folder / "board_main.c"
    path.write_text(Path(__file__).with_name("board_main.c.in").read_text().replace("NAME", name))
    return path


def write_inputs(folder: Path, inputs: Sequence[np.ndarray], threads: int) -> None:
    tensors = (
        DESCRIPTOR.pack(0, x.ndim, *x.shape, *[0] * (MOST_AXES - x.ndim), x.nbytes) + x.tobytes()
        for x in inputs
    )
    (folder / "inputs.bin").write_bytes(struct.pack("<I", threads) + b"".join(tensors))


def read_outputs(folder: Path, dtypes: Sequence[np.dtype]) -> Iterator[np.ndarray]:
    with (folder / "outputs.bin").open("rb") as file:
        for dtype in dtypes:
            _, rank, *shape, size = DESCRIPTOR.unpack(file.read(DESCRIPTOR.size))
            yield np.frombuffer(file.read(size), dtype).reshape(shape[:rank])
