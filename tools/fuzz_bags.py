#!/usr/bin/env python3
"""Damage small bags at random and read them. Each must give messages or one line, in bounded time and memory.

Linux only. A failure is printed with its seed; `--first SEED --count 1` repeats it.
"""

import argparse
import random
import resource
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1]))
from tests.bags import Messages, write_bag
from vpr.errors import VprError
from vpr.sources.bags import bag

SECONDS, MEGABYTES = 2, 256  # Of CPU time and of address space, for files of 30 KB to 2 MB.
KINDS = {"ros1": (None, "lz4", "bz2"), "sqlite3": (None, "message"), "mcap": (None, "storage", "file")}
EXTREMES = (*range(16), 0x7F, 0x80, 0xFF, 0xFFFF, (1 << 30) - 1, (1 << 32) - 1, 1 << 62, (1 << 64) - 1)


class OutOfTime(BaseException):
    """Not an Exception, which a reader might take for damage."""


def sound_bags(folder: Path) -> Iterator[tuple[str, bytes]]:
    for storage, compressions in KINDS.items():
        make, pixels = Messages(storage), np.random.default_rng(0).integers(0, 256, (4, 70, 70), np.uint8)
        messages = [("/odom", 100 + step, make.odometry(100 + step, (step, 0, 0))) for step in range(4)]
        messages += [("/image", 100 + step, make.image(100 + step, pixels[step])) for step in range(4)]
        for compression in compressions:
            path = write_bag(folder / f"{storage}-{compression}", storage, messages, compression)
            yield path.name, (path if path.is_file() else next(path.glob(f"{path.name}*"))).read_bytes()


def damaged(content: bytes, dice: random.Random) -> bytes:
    data, values = bytearray(content), np.frombuffer(content, np.uint8)
    # Lengths, counts and offsets show as a byte beside a zero; SQLite's stand at the start of a page.
    numbers = np.flatnonzero((values[:-1] == 0) != (values[1:] == 0)).tolist()
    numbers += [page + at for page in range(0, len(data), 4096) for at in range(32)]
    for _ in range(dice.choice((1, 1, 2, 4, 16))):
        at = max(0, dice.choice(numbers) + dice.randint(-4, 2))
        width, span = dice.choice((1, 1, 2, 4, 8)), dice.choice((9, 60, 500, 5000))
        match dice.randrange(7):
            case 0 | 1 | 2:
                value = dice.choice((*EXTREMES, len(data), dice.randrange(len(data) + 1))) % 256**width
                data[at : at + width] = value.to_bytes(width, dice.choice(("little", "big")))
            case 3:
                data[at : at + width] = dice.randbytes(width)
            case 4:
                data[at : at + span] = dice.choice((b"", bytes(span)))
            case 5:  # Many copies show work that grows faster than the file.
                start, copies = dice.choice(numbers), dice.choice((1, 1, 1, 20, 500_000 // span))
                data[at : at + dice.choice((0, span))] = data[start : start + span] * copies
            case 6:
                del data[dice.choice((at, -1)) :]
    return bytes(data)


def unlucky(bags: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """Damage in two places that must fit each other, which chance would take too long to find."""
    ros1, mcap = bags["ros1-None"], bags["mcap-None"]
    start = 13 + 4096  # Of the first chunk.
    head = ros1[start : start + 4 + ros1[start]]
    yield "chunks of one byte", ros1[:start] + (head + b"\1\0\0\0\0") * 10_000
    yield "marks of chunks that are none", ros1[:start] + b"\4\0\0\0op=\5" * 60_000
    empty = b"\6" + (40).to_bytes(8, "little") + bytes(40)
    yield "damage between all chunks", mcap[:8] + (b"\xff" + empty) * 10_000

    pages = bytearray(bags["sqlite3-None"] + bytes(8192))
    leaf, last = len(pages) - 8192, len(pages) // 4096
    # A row of 120,000 pages on /image, whose second page names itself as the next.
    size = 489 + 4092 * 120_000
    cell = bytes(
        [0x80 | size >> shift & 127 for shift in (28, 21, 14, 7)] + [size & 127, 1, 5, 0, 1, 1, 12, 2, 1]
    )
    pages[leaf : leaf + 10] = b"\x0d\0\0\0\1\0\0\0\0\x10"
    pages[leaf + 16 : leaf + 16 + 499] = cell.ljust(495, b"\0") + last.to_bytes(4, "big")
    pages[-4096:-4092], pages[28:32] = last.to_bytes(4, "big"), (last + 1).to_bytes(4, "big")
    yield "pages in a ring", bytes(pages)


def cases(bags: dict[str, bytes], seeds: range) -> Iterator[tuple[str, bytes]]:
    yield from unlucky(bags)
    for seed in seeds:
        dice = random.Random(seed)
        yield f"seed {seed}", damaged(dice.choice(list(bags.values())), dice)


def read(path: Path) -> None:
    try:
        with closing(bag.Bag(path)) as opened:
            for time, channel, data in opened.messages(opened.types):
                assert isinstance(time, int)
                if channel.type in ("sensor_msgs/msg/Image", "nav_msgs/msg/Odometry"):
                    bag.deserialize(channel, data)
    except VprError as error:
        assert "\n" not in str(error)


def out_of_time(*_: object) -> None:
    raise OutOfTime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000, help="the number of files")
    arguments, failures = parser.parse_args(), 0
    signal.signal(signal.SIGPROF, out_of_time)
    with TemporaryDirectory() as folder:
        bags, path = dict(sound_bags(Path(folder))), Path(folder, "damaged.bag")
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (MEGABYTES << 20),) * 2)
        for name, content in cases(bags, range(arguments.first, arguments.first + arguments.count)):
            path.write_bytes(content)
            try:
                signal.setitimer(signal.ITIMER_PROF, SECONDS)
                read(path)
                with mock.patch.object(bag, "SoundStorage", side_effect=ValueError):  # Ours alone.
                    read(path)
            except (Exception, OutOfTime):
                failures += 1
                print(f"{name}: {traceback.format_exc(-4)}")
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{failures} failures")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
