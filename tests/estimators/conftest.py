import pytest

import tensoratoms as ta


@pytest.fixture(params=["OnlineTucker", "OnlineCP"])
def estimator(request):
    return getattr(ta, request.param)


@pytest.fixture(params=[1, 2, 3, 4], ids="order {}".format)
def order(request):
    return request.param
