from collections import Counter

import pytest

QUICK_SHARE_OF_A_SWEEP = 8


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Leaves every eighth case of a sweep to `make test`, and marks the others slow."""
    seen = Counter()
    for item in items:
        if item.get_closest_marker("sweep"):
            if seen[item.function] % QUICK_SHARE_OF_A_SWEEP:
                item.add_marker("slow")
            seen[item.function] += 1


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    """Keeps compiled code out of the user's own cache, and the tests' files out of the user's records."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield
