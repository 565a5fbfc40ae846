#!/usr/bin/env python3
"""Writes the notices of the code in the binary and the wheel. Usage: scripts/notices.py [--check]

With --check it changes nothing, and fails if the file is stale. The file names no versions, so it
changes only when a dependency comes, goes, or changes its terms.
"""

import json
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "THIRD-PARTY-NOTICES.txt"
SHIPPED = ["longlog", "longlog-python"]
TARGETS = [
    f"{processor}-{system}"
    for processor in ("x86_64", "aarch64")
    for system in ("unknown-linux-gnu", "apple-darwin")
]
APACHE = "Apache-2.0"
# Terms that a notice is enough for. Any others need a decision.
PERMISSIVE = {
    *(APACHE, "MIT", "MIT-0", "ISC", "BSD-2-Clause", "BSD-3-Clause", "0BSD", "Zlib"),
    *("Unicode-3.0", "Unlicense", "CC0-1.0", "BSL-1.0", "CDLA-Permissive-2.0"),
}
NOTICE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
NATIVE_SOURCE = {".c", ".cc", ".cpp", ".S"}

# What a crate carries beside the code that its own terms are for: a name, a file of the crate, and
# if that is source code, words from the comment to quote. A crate with C in it must be listed.
BUNDLED = {
    "blake3": [],
    # Its C is only in its tests.
    "fancy-regex": [],
    "libmimalloc-sys": [("mimalloc", "c_src/mimalloc/v3/LICENSE")],
    "librocksdb-sys": [
        ("RocksDB", "rocksdb/db/db_impl/db_impl.cc", "Facebook"),
        ("LevelDB, in RocksDB", "rocksdb/LICENSE.leveldb"),
        ("xxHash, in RocksDB", "rocksdb/util/xxhash.h", "Yann Collet"),
        ("XXPH3, in RocksDB", "rocksdb/util/xxph3.h", "Yann Collet"),
        ("CRC-32C, in RocksDB", "rocksdb/util/crc32c.cc", "Ferry Toth"),
        ("Snappy", "snappy/COPYING"),
    ],
    "libsqlite3-sys": [("SQLite", "sqlite3/sqlite3.h", "disclaims copyright")],
    # No Rust code uses this crate, but the prebuilt RocksDB has the same library in it.
    "libz-sys": [("zlib", "src/zlib/LICENSE")],
    "lz4-sys": [("LZ4", "liblz4/lib/LICENSE")],
    "ring": [
        ("Fiat Cryptography, in ring", "third_party/fiat/LICENSE"),
        ("once_cell, in ring", "src/polyfill/once_cell/LICENSE-MIT"),
    ],
    "rust-stemmers": [("Snowball's stemmers", "algorithms/LICENSE")],
    "zstd-sys": [("Zstandard", "zstd/LICENSE")],
}
# Under Apache-2.0, and in no crate's metadata.
ALSO_APACHE = [
    "RocksDB (Facebook, Meta and their affiliates)",
    "PerconaFT's lock tree, in RocksDB (Percona and its affiliates)",
    "the Rust standard library (The Rust Project Developers)",
]
GCC_RUNTIME = """\
Copyright (C) Free Software Foundation, Inc. They are under the GNU General Public License, version
3 or later (https://www.gnu.org/licenses/gpl-3.0.txt), with the exception below. Their source is at
https://gcc.gnu.org.

"""
PREFACE = """\
longlog's binary and its Python wheel contain the software below, though not each of them all of
it. Where a licence offers Apache-2.0 as a choice, longlog takes that. scripts/notices.py writes
this file.
"""


def cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def crates() -> tuple[list[dict], list[dict]]:
    """Those that are linked in on some target, and all that are known."""
    metadata = cargo("metadata", "--format-version=1", *(f"--filter-platform={t}" for t in TARGETS))
    known = [crate for crate in json.loads(metadata)["packages"] if crate["source"]]
    flags = [f"--package={name}" for name in SHIPPED] + [f"--target={t}" for t in TARGETS]
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", *flags)
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    return [crate for crate in known if (crate["name"], crate["version"]) in linked], known


def home(crate: dict) -> Path:
    return Path(crate["manifest_path"]).parent


def read(path: Path, words: str | None = None) -> str:
    """A file, or the first comment in it that has these words."""
    text = path.read_text(encoding="utf-8")
    if words is None:
        return text
    comments = re.findall(r"/\*.*?\*/|(?:^//[^\n]*\n)+", text, re.DOTALL | re.MULTILINE)
    comment = next(each for each in comments if words in each)
    return re.sub(r"^ ?(/\*+|\*+/?|//) ?|\*/$", "", comment, flags=re.MULTILINE)


def notice_files(crate: dict) -> list[Path]:
    return sorted(it for it in home(crate).iterdir() if it.is_file() and NOTICE_FILE.match(it.name))


def own_notices(crate: dict, known: list[dict]) -> list[str]:
    """The texts that a crate's terms ask to be passed on."""
    name, terms = crate["name"], crate["license"] or "no stated terms"
    parts = [re.split(r" OR |\s*/\s*", part.strip("()")) for part in terms.split(" AND ")]
    if not all(PERMISSIVE.intersection(choices) for choices in parts):
        sys.exit(f"{name} is under {terms}, for which a notice may not be enough")
    if name not in BUNDLED and any(it.suffix in NATIVE_SOURCE for it in home(crate).rglob("*")):
        sys.exit(f"{name} has C or assembly in it; say in BUNDLED whose that is")

    files = notice_files(crate)
    if all(APACHE in choices for choices in parts):
        kept = [it for it in files if not it.name.lower().startswith("licen")]
        return [read(ROOT / "LICENSE"), *map(read, kept)]
    # Some projects put the text into only one of their crates.
    origin = (crate["repository"], terms)
    for sibling in known:
        if crate["repository"] and (sibling["repository"], sibling["license"]) == origin:
            files = files or notice_files(sibling)
    files = files or list(ROOT.glob(f"scripts/licenses/{name}.txt"))
    if not files:
        sys.exit(f"{name} is under {terms}, and lacks the text; put it in scripts/licenses")
    return [read(it) for it in files]


def notices() -> list[tuple[str, str]]:
    """Each name, with a text that it is under."""
    linked, known = crates()
    found = [(crate["name"], text) for crate in linked for text in own_notices(crate, known)]
    homes = {crate["name"]: home(crate) for crate in known}
    for crate, parts in BUNDLED.items():
        found += [(name, read(homes[crate] / file, *words)) for name, file, *words in parts]
    found += [(name, read(ROOT / "LICENSE")) for name in ALSO_APACHE]
    exception = read(ROOT / "scripts/licenses/GCC-exception-3.1.txt")
    return [*found, ("libstdc++ and libgcc", GCC_RUNTIME + exception)]


def render() -> str:
    """Texts that differ only in their spacing are given once."""
    names, texts = defaultdict(set), {}
    for name, text in sorted(notices()):
        words = " ".join(text.split())
        names[words].add(name)
        texts.setdefault(words, "\n".join(line.rstrip() for line in text.splitlines()).strip("\n"))
    sections = [PREFACE]
    for words, text in texts.items():
        title = textwrap.fill("; ".join(sorted(names[words])), 100, break_on_hyphens=False)
        sections.append(f"{'=' * 100}\n{title}\n{'-' * 100}\n\n{text}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    if sys.argv[1:] == []:
        OUTPUT.write_text(render(), encoding="utf-8")
    elif sys.argv[1:] != ["--check"]:
        sys.exit(__doc__)
    elif render() != OUTPUT.read_text(encoding="utf-8"):
        sys.exit(f"{OUTPUT.name} is stale; run scripts/notices.py, and commit it")
