import pytest
import torch

from glassformer import kernels
from glassformer.kernels import products


@pytest.fixture(params=["one thread", "three threads", "no kernels"])
def path(request, monkeypatch):
    if request.param == "no kernels":
        monkeypatch.setattr(kernels, "library", None)
    elif kernels.library is None:
        pytest.skip("the C kernels are not built here")
    monkeypatch.setattr(products, "WORTHWHILE", True)
    before = torch.get_num_threads()
    torch.set_num_threads(3 if request.param == "three threads" else 1)
    yield request.param
    torch.set_num_threads(before)
