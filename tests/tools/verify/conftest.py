"""Builds that the tests share: echoes of one input, and of two."""

import numpy as np
import pytest

from tools.verify import verifying
from tools.verify.verifying import X


@pytest.fixture(scope="session")
def single(tmp_path_factory: pytest.TempPathFactory) -> verifying.Built:
    return verifying.build(verifying.echo({"x": X}), tmp_path_factory.mktemp("single"))


@pytest.fixture(scope="session")
def double(tmp_path_factory: pytest.TempPathFactory) -> verifying.Built:
    model = verifying.echo({"ids:0": X.astype(np.int64), "a/mask": X})
    return verifying.build(model, tmp_path_factory.mktemp("double"))
