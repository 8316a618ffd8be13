import pytest
from hypothesis import settings

from support.needs import need_captures

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def captures():
    return need_captures()


def pytest_collection_modifyitems(items):
    """The installs take longest, so they start first, and the rest can run beside them."""
    items.sort(key=lambda item: item.path.parent.name != "packaging")
