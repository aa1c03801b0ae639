"""Runs kernwise in headless Chromium: the cases, the page, and Tint on a folder of WGSL programs.

    KERNWISE_DUMP=$PWD/target/programs cargo test --workspace
    python3 web/check.py --programs target/programs

It needs `chromium`, Python's `playwright`, and Rust's `wasm32-unknown-unknown` target.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
SOFTWARE_GPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
PATIENCE_MS = 300_000

# A panic leaves its promise unsettled, and shows as an error of the page.
RUN_CASE = """async ([name, device]) => {
    const panic = new Promise((_, reject) => { window.onerror = reject; });
    await Promise.race([(await window.cases)[name](device), panic]);
}"""
COMPILE = """async (programs) => {
    window.gpu ??= await (await navigator.gpu.requestAdapter()).requestDevice();
    const infos = programs.map((code) => gpu.createShaderModule({ code }).getCompilationInfo());
    return (await Promise.all(infos)).map(({ messages }) =>
        messages.filter((it) => it.type == "error").map((it) => `${it.lineNum}: ${it.message}`));
}"""
NOT_UNIFORM = """@compute @workgroup_size(8) fn main(@builtin(local_invocation_index) at: u32) {
    if at == 0u { workgroupBarrier(); }
}"""


@contextmanager
def served(crate: str) -> Iterator[str]:
    """Builds a crate of this workspace, and gives the address that it is served at."""
    manifest = Path(__file__).with_name("Cargo.toml")
    command = ["cargo", "run", "--quiet", "--locked", f"--manifest-path={manifest}", "--"]
    command += [crate, "--port=0", "--debug"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            line = server.stdout.readline()
            if not line:
                sys.exit(f"cannot serve `{crate}`")
            yield line.split()[-1]
        finally:
            server.terminate()


def visit(browser: Browser, address: str, has_webgpu: bool = True) -> Page:
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    page.on("console", lambda message: print(message.text) if message.type == "error" else None)
    if not has_webgpu:
        page.add_init_script("delete Navigator.prototype.gpu")
    page.goto(address)
    return page


def run_cases(browser: Browser, address: str) -> None:
    best = "async () => (await window.cases).best_device()"
    assert visit(browser, address, has_webgpu=False).evaluate(best) == "cpu"
    page = visit(browser, address)
    assert page.evaluate(best) == "wgpu:0"
    names = page.evaluate("async () => Object.keys(await window.cases)")
    cases = [name for name in names if name.startswith("case_")]
    assert cases
    for name in cases:
        for device in ["wgpu", "cpu"]:
            print(f"{name} on {device}", flush=True)
            page.evaluate(RUN_CASE, [name, device])


def compile_programs(page: Page, folder: Path) -> None:
    files, faults = sorted(folder.glob("*.wgsl")), []
    assert files, f"{folder} has no programs"
    assert page.evaluate(COMPILE, [NOT_UNIFORM])[0], "Tint has not checked uniformity"
    for start in range(0, len(files), 50):
        batch = files[start : start + 50]
        messages = page.evaluate(COMPILE, [file.read_text("utf-8") for file in batch])
        faults += [f"{file}:{all[0]}" for file, all in zip(batch, messages, strict=True) if all]
    assert not faults, "\n".join(faults)
    print(f"Tint accepts {len(files)} programs")


def try_page(page: Page, device: str, screenshot: Path | None) -> None:
    progress = page.locator("#progress")
    expect(page.locator("#device")).to_contain_text(device)
    expect(page.locator("#notice")).to_be_visible(visible=device == "cpu")
    expect(page.locator("#wgsl")).to_contain_text("fn fn_unit")
    expect(progress).to_contain_text("loss 0.00")
    page.get_by_role("button", name="Pause").click()
    if screenshot:
        page.screenshot(path=screenshot / f"{device}.png")
    page.get_by_role("button", name="Reset").click()
    expect(progress).to_contain_text("Step 0,")
    page.wait_for_timeout(300)
    assert progress.inner_text().startswith("Step 0,")
    page.get_by_role("button", name="Resume").click()
    expect(progress).not_to_contain_text("Step 0,")
    print(f"the page learns, pauses and resets on {device}")
    page.close()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--programs", type=Path, help="a folder that `KERNWISE_DUMP` has filled")
    parser.add_argument("--screenshots", type=Path, help="a folder for pictures of the page")
    options = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("install `chromium`")
    expect.set_options(timeout=PATIENCE_MS)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET + SOFTWARE_GPU)
        with served("cases") as address:
            run_cases(browser, address)
            if options.programs:
                compile_programs(visit(browser, address), options.programs)
        with served("page") as address:
            for device, has_webgpu in [("wgpu", True), ("cpu", False)]:
                try_page(visit(browser, address, has_webgpu), device, options.screenshots)


if __name__ == "__main__":
    main()
