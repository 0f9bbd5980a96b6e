"""Run the benchmarks one after another, each in its own process, and print or record the tables."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import Row, table

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/benchmarks.md"
SLOT = r"(<!-- table: ({}) -->\n).*?(<!-- end -->)"


def main() -> None:
    known = [
        slot[1] for slot in re.findall(SLOT.format(r"\w+"), PAGE.read_text("utf-8"), re.DOTALL)
    ]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default, all of: {' '.join(known)}")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="small sizes, to check that they run")
    size.add_argument("--write", action="store_true", help="put the tables in docs/benchmarks.md")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no benchmark is named {unknown.pop()}")
    for name in args.names or known:
        print(f"\n{name}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder, "rows.json")
            command = [sys.executable, "-m", f"benchmarks.{name}", "--json", result]
            subprocess.run(command + ["--quick"] * args.quick, cwd=ROOT, check=True)
            if args.write and (rows := json.loads(result.read_text())):
                record(name, table([Row(*row) for row in rows]))


def record(name: str, rows: str) -> None:
    page = PAGE.read_text("utf-8")
    page = re.sub(
        SLOT.format(name), lambda slot: f"{slot[1]}{rows}\n{slot[3]}", page, flags=re.DOTALL
    )
    PAGE.write_text(page, "utf-8")


main()
