"""Measures what `#[kernel]` adds to `cargo check`, for crates of AdamW-sized kernels.

    python3 benches/compile_time.py [COUNT ...]

Each figure is the least of three checks, in CPU seconds, without incremental compilation. The macro
is built without optimisation, as cargo builds it by default.
"""

import os
import resource
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATE = ROOT / "target" / "compile-time"

MANIFEST = """\
[package]
name = "compile-time"
edition = "2024"

[dependencies]
kernwise = { path = "../../runtime", default-features = false }

[workspace]
"""

SETTINGS = """\
MARK
#[derive(Clone, Copy)]
pub struct Hyper { lr: f32, beta1: f32, beta2: f32, eps: f32, decay: f32, skip: bool }
"""

KERNEL = """\
MARK
pub fn adamw_NUMBER(w: &mut f32, grad: f32, m: &mut f32, v: &mut f32, step: u32, h: Hyper) {
    if h.skip {
        return;
    }
    let g = grad * NUMBER.5;
    *m += (1.0 - h.beta1) * (g - *m);
    *v = h.beta2 * *v + (1.0 - h.beta2) * g * g;
    let first = *m / (1.0 - h.beta1.powf(step as f32));
    let second = *v / (1.0 - h.beta2.powf(step as f32));
    *w -= h.lr * (h.decay * *w + first / (second.sqrt() + h.eps));
}
"""


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def check_seconds(count: int, mark: str) -> float:
    kernels = "".join(KERNEL.replace("NUMBER", str(number)) for number in range(count))
    seconds = []
    for _ in range(3):
        (CRATE / "src" / "lib.rs").write_text((SETTINGS + kernels).replace("MARK", mark))
        start = cpu_seconds()
        environment = os.environ | {"CARGO_INCREMENTAL": "0"}
        subprocess.run(["cargo", "check", "--quiet"], cwd=CRATE, env=environment, check=True)
        seconds.append(cpu_seconds() - start)
    return min(seconds)


def main() -> None:
    (CRATE / "src").mkdir(parents=True, exist_ok=True)
    (CRATE / "Cargo.toml").write_text(MANIFEST)
    print("| kernels | plain, s | with `#[kernel]`, s | added, s |\n| --- | --- | --- | --- |")
    for count in map(int, sys.argv[1:] or ["100", "1000"]):
        plain, marked = check_seconds(count, ""), check_seconds(count, "#[kernwise::kernel]")
        print(f"| {count} | {plain:.2f} | {marked:.2f} | {marked - plain:.2f} |", flush=True)


if __name__ == "__main__":
    main()
