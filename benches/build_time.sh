#!/usr/bin/env bash
# Prints the crates in a clean debug build of kernwise-kernels, and its seconds, by feature set.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo fetch --quiet
for features in "" cuda wgpu cuda,wgpu cuda,wgpu,candle; do
    options=(--quiet --locked -p kernwise-kernels --no-default-features --features "$features")
    crates=$(cargo tree "${options[@]}" -e normal,build --prefix none | cut -d' ' -f1,2 | sort -u | wc -l)
    target=$(mktemp -d)
    start=$SECONDS
    cargo build "${options[@]}" --target-dir "$target"
    echo "${features:-none}: $crates crates, $((SECONDS - start)) s"
    rm -rf "$target"
done
