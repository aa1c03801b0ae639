import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (PACKAGE.parent / page).read_text(), re.DOTALL)


def test_the_examples_run():
    pytest.importorskip("my_layers", reason="`pip install ./python/example` builds it")
    code = examples("docs/pytorch.md", "python") + examples("README.md", "python")
    assert len(code) > 1
    exec("\n".join(code), {})


def test_the_rust_is_the_examples():
    assert examples("docs/pytorch.md", "rust") == [(PACKAGE / "example/src/lib.rs").read_text()]
