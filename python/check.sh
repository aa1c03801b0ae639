#!/usr/bin/env bash
# Installs the package and the example as a user would, in an environment of their own, and checks them.
set -euo pipefail
cd "$(dirname "$0")"
environment=$PWD/target/environment

if [ ! -d "$environment" ]; then
    # PyPI's PyTorch brings gigabytes of CUDA libraries along.
    if command -v micromamba; then
        micromamba create -q -y -p "$environment" -c conda-forge python=3.12 pip 'pytorch-cpu=2.13'
    else
        python3 -m venv "$environment"
    fi
fi
export PATH=$environment/bin:$PATH
# Full optimisation would take far longer than it saves the tests.
export CARGO_PROFILE_RELEASE_OPT_LEVEL=${CARGO_PROFILE_RELEASE_OPT_LEVEL:-1}

set -x
pip install --quiet --no-compile '.[test]' ./example mypy
cargo fmt -p kernwise-python -p kernwise-torch -p my_layers --check
# In release mode these two use the macros that pip has built.
cargo clippy --release --locked --workspace -- -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --release --locked -p kernwise-torch --no-deps
python -m mypy
pytest -q
