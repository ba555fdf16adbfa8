from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from tests.tune.network import GRAPH
from wasmc.tune.candidates import Workshop


@pytest.fixture(scope="module")
def workshop():
    with ThreadPoolExecutor(1) as executor:
        yield cache(lambda variant: Workshop(GRAPH, variant, executor, {"h": 9}))
