import os

import pytest
import torch


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        assert "cuda" not in os.environ.get("KERNWISE_REQUIRE", "").split(","), "CUDA is required"
        pytest.skip("PyTorch has no CUDA here")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
