"""The figures of docs/performance.md. Run it on an idle machine."""

import math
import statistics
import tempfile
import time
from pathlib import Path

from machine import BOARDS, MAGIC_KEYS, Machine, Owner, answers, image_of, update_of
from network import LEASED, Network

RUNS = 3


def start(machine: Machine) -> tuple[float, float]:
    """Seconds from the kernel's start to process 1, and to the panel's first answer over the network."""
    machine.start(*MAGIC_KEYS)
    init = float(machine.says(r"\[ *([\d.]+)\] Video Evidence \S+ is starting")[1])
    began = time.monotonic()
    machine.says("The address is")
    machine.until(lambda: answers(Owner(LEASED)))
    return init, init + time.monotonic() - began


def return_after_kill(machine: Machine) -> float:
    began = time.monotonic()
    machine.kill_all_but_process_1()
    machine.says("The server ended")
    machine.until(lambda: answers(Owner(LEASED)))
    return time.monotonic() - began


with tempfile.TemporaryDirectory() as folder:
    network = Network(Path(folder))
    for board in BOARDS:
        system, image = (math.ceil(file.stat().st_size / 2**20) for file in (update_of(board), image_of(board)))
        print(f"{board}: system {system} MiB, image {image} MiB")
        machine = Machine(board, Path(folder))
        machine.flash()
        try:
            times = []
            for _ in range(1 + RUNS):
                machine.cut_power()
                times.append(start(machine))
            for name, runs in [("first start", times[:1]), ("later starts", times[1:])]:
                init, panel = map(statistics.median, zip(*runs, strict=True))
                print(f"  {name}: process 1 at {init:.1f} s, the panel at {panel:.1f} s")
            if board == "n100":
                print(f"  a killed server is back in at most {max(return_after_kill(machine) for _ in range(RUNS)):.1f} s")
        finally:
            machine.cut_power()
    network.close()
