#!/usr/bin/env bash
# Builds and runs a user's crate outside the checkout: from the packaged crates, and from a git URL.
set -euo pipefail
cd "$(dirname "$0")/../.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$checkout/target/package-check

# Runs the user's crate, with these keys in its two dependencies and then any further text.
run_user() {
    rm -rf "$scratch/user"
    cp -r tests/package/user "$scratch/user"
    cat >>"$scratch/user/Cargo.toml" <<TOML
elementwise = { package = "kernwise", $1 }
training = { package = "kernwise-kernels", $1 }
${2:-}
TOML
    (cd "$scratch/user" && cargo run --quiet --config profile.dev.debug=false)
}

# The user's crate is the verification, and it builds the dependencies only once.
cargo package --quiet --allow-dirty --no-verify -p kernwise-macros -p kernwise -p kernwise-kernels
version=$(cargo pkgid -p kernwise | sed 's/.*@//')
patches='[patch.crates-io]'
for name in kernwise-macros kernwise kernwise-kernels; do
    tar -xzf "$CARGO_TARGET_DIR/package/$name-$version.crate" -C "$scratch"
    patches+=$'\n'"$name = { path = \"$scratch/$name-$version\" }"
done
run_user "version = \"$version\"" "$patches"

echo 'use elementwise::__private::testing;' >>"$scratch/user/src/main.rs"
if (cd "$scratch/user" && cargo build --quiet --config profile.dev.debug=false 2>/dev/null); then
    echo "the test hooks must not be built into a user's program" >&2
    exit 1
fi

run_user "git = \"file://$checkout\", rev = \"$(git rev-parse HEAD)\", default-features = false"
if grep -Eq '^name = "(wgpu|cudarc)"' "$scratch/user/Cargo.lock"; then
    echo "without default features, neither wgpu nor cudarc may be built" >&2
    exit 1
fi
