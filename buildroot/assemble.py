"""Makes the root's tree and the first program's from Debian's unpacked packages, and lists the packages that gave files.

It runs in the build chroot: assemble.py BOARD_FOLDER WORK_FOLDER CPU. WORK_FOLDER holds `debs`, `packages` (the same,
unpacked), and `root` and `early` with the project's own files in them.
"""

import compileall
import lzma
import py_compile
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
EARLY_MODULES = ["softdog", "loop", "crc32c_generic", "erofs"]
FOLDERS = ["boot", "data", "dev", "media", "proc", "run", "sys", "tmp", "usr/lib64", "etc/ssl/certs", "usr/lib/ssl"]
LINKS = {"lib": "usr/lib", "lib64": "usr/lib64"}
ROOT_LINKS = LINKS | {
    "sbin": "usr/sbin",
    "usr/bin/python3": "python3.13",
    "etc/resolv.conf": "/run/resolv.conf",
    "etc/mtab": "/proc/self/mounts",
    "usr/lib/ssl/cert.pem": "/etc/ssl/certs/ca-certificates.crt",
}
TEXTS = {
    "etc/passwd": "root:x:0:0::/:\nvideo-evidence:x:1000:1000::/data/video-evidence:\n",
    "etc/group": "root:x:0:\nvideo-evidence:x:1000:\n",
    "etc/hosts": "127.0.0.1 localhost video-evidence\n::1 localhost\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    # Without a battery, the clock is wrong when the disk is checked.
    "etc/e2fsck.conf": "[options]\nbroken_system_clock = true\n",
}


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def listed(board: Path, name: str) -> list[str]:
    files = [folder / name for folder in (HERE, board) if (folder / name).exists()]
    return [word for file in files for word in re.sub("#.*", "", file.read_text()).split()]


class Packages:
    def __init__(self, folder: Path, cpu: str) -> None:
        self.folder, self.libraries = folder, folder / f"usr/lib/{cpu}-linux-gnu"
        self.used: set[Path] = set()
        [self.modules] = (folder / "usr/lib/modules").iterdir()

    def matching(self, pattern: str) -> set[Path]:
        return {path for path in self.folder.glob(pattern) if not path.is_dir()}

    def copy(self, source: Path, target: Path) -> None:
        """A link becomes the file that it leads to."""
        while source.is_symlink():
            link = source.readlink()
            source = self.folder / link.relative_to("/") if link.is_absolute() else source.parent.resolve() / link
        self.used.add(source.resolve())
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)

    def take(self, source: Path, tree: Path) -> Path:
        self.copy(source, target := tree / source.relative_to(self.folder))
        return target

    def add_files(self, patterns: list[str], tree: Path) -> None:
        files: set[Path] = set()
        for pattern in patterns:
            found = self.matching(pattern.removeprefix("!"))
            if not found and pattern[0] != "!":
                sys.exit(f"No package has {pattern}.")
            files = files - found if pattern[0] == "!" else files | found
        for file in files:
            self.take(file, tree)

    def add_libraries(self, tree: Path) -> None:
        """All that the tree's programs and libraries load, and what those load."""
        pending = [path for path in tree.rglob("*") if path.is_file() and is_elf(path)]
        while pending:
            headers = output("readelf", "--wide", "--dynamic", "--segments", pending.pop())
            for loader in re.findall(r"program interpreter: /(\S+)]", headers):
                if not (link := tree / "usr" / loader).is_symlink():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to("/" / (self.libraries / link.name).relative_to(self.folder))
            for name in re.findall(r"\(NEEDED\).*\[(\S+)]", headers):
                if not (tree / (self.libraries / name).relative_to(self.folder)).exists():
                    pending.append(self.take(self.libraries / name, tree))

    def module_files(self, names: list[str]) -> list[Path]:
        """In the order of loading. A driver that is built into the kernel needs none."""
        asked = output("modprobe", "-d", self.folder, "-S", self.modules.name, "--show-depends", "--all", *names)
        return list(dict.fromkeys(Path(file) for file in re.findall(r"^insmod (\S+)", asked, re.MULTILINE)))

    def unpack_module(self, source: Path, target: Path) -> None:
        """The root's own compression is much quicker to undo."""
        self.used.add(source.resolve())
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(lzma.decompress(source.read_bytes()))

    def add_modules(self, wanted: list[str], root: Path, early: Path) -> None:
        output("depmod", "-b", self.folder, self.modules.name)
        by_path = [path for pattern in wanted if "/" in pattern for path in (self.modules / "kernel").glob(pattern)]
        names = [name for name in wanted if "/" not in name] + [path.name.split(".")[0] for path in by_path if path.is_file()]
        for file in self.module_files(names):
            self.unpack_module(file, root / file.resolve().relative_to(self.folder).with_suffix(""))
        for name in ("modules.builtin", "modules.builtin.modinfo", "modules.order"):
            self.take(self.modules / name, root)
        output("depmod", "-b", root, self.modules.name)

        has_file = {path.name.split(".")[0] for path in self.modules.rglob("*.ko.xz")}
        files = self.module_files([name for name in EARLY_MODULES if name in has_file])
        for file in files:
            self.unpack_module(file, early / "modules" / file.stem)
        (early / "modules/order").write_text("".join(f"{file.stem}\n" for file in files))

    def describe(self, debs: Path, licences: Path) -> str:
        """Copies the licence of each package that gave a file, and returns a table of them."""
        rows = ["package\tversion\tsource\tsource version\n"]
        for deb in sorted(debs.glob("*.deb")):
            files = (self.folder / line for line in deb.with_suffix(".files").read_text().splitlines())
            if not self.used.isdisjoint(files):
                fields = "${Package}\t${Version}\t${source:Package}\t${source:Version}\n"
                rows.append(output("dpkg-deb", "--show", "--showformat", fields, deb))
                name = rows[-1].split()[0]
                self.copy(self.folder / "usr/share/doc" / name / "copyright", licences / "debian" / name)
        shutil.copytree(self.folder / "usr/share/common-licenses", licences / "common-licenses")
        return "".join(rows)


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def compile_python(root: Path) -> None:
    """Only the compiled files stay: a read-only root could not keep them otherwise."""
    library, mode = root / "usr/lib/python3.13", py_compile.PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(library, quiet=1, legacy=True, stripdir=str(root), prependdir="/", invalidation_mode=mode):
        sys.exit("Python's library could not be compiled.")
    for source in list(library.rglob("*.py")):
        source.unlink()


def add_configuration(packages: Packages, root: Path) -> None:
    for name, text in TEXTS.items():
        (root / name).write_text(text)
    roots = sorted(packages.matching("usr/share/ca-certificates/mozilla/*.crt"))
    (root / "etc/ssl/certs/ca-certificates.crt").write_bytes(b"\n".join(file.read_bytes() for file in roots))
    packages.used.update(roots)


def add_start_files(packages: Packages, work: Path, boot_files: list[str]) -> None:
    """What `image/pack` puts around the root, and what lies beside it on the boot partition."""
    kernels = packages.matching("boot/vmlinuz-*") or {packages.modules / "vmlinuz"}
    packages.copy(kernels.pop(), work / "start/kernel")
    for name, pattern in [("stub", "linux*.efi.stub"), ("systemd-boot", "systemd-boot*.efi")]:
        [file] = packages.matching(f"usr/lib/systemd/boot/efi/{pattern}")
        packages.copy(file, work / "start" / name)
    # An N100's family. The kernel looks for it before it has any file system.
    if microcode := packages.matching("usr/lib/firmware/intel-ucode/06-be-*"):
        packages.copy(microcode.pop(), work / "early/kernel/x86/microcode/GenuineIntel.bin")
    for pattern in boot_files:
        for file in packages.matching(pattern) or sys.exit(f"No package has {pattern}."):
            packages.copy(file, work / "boot" / file.name)


def main() -> None:
    board, work, cpu = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
    packages, root, early = Packages(work / "packages", cpu), work / "root", work / "early"
    for tree, folders, links in [(root, FOLDERS, ROOT_LINKS), (early, ["dev", "root", "usr/lib64"], LINKS)]:
        for folder in folders:
            (tree / folder).mkdir(parents=True, exist_ok=True)
        for name, target in links.items():
            (tree / name).symlink_to(target)
    packages.add_files(listed(board, "root.files"), root)
    packages.add_libraries(root)
    packages.add_libraries(early)
    packages.add_modules(listed(board, "root.modules"), root, early)
    compile_python(root)
    add_configuration(packages, root)
    add_start_files(packages, work, sys.argv[4:])
    (work / "packages.tsv").write_text(packages.describe(work / "debs", work / "licences"))


if __name__ == "__main__":
    main()
