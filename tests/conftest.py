import pytest
from synthetic import UNEVEN, collection

from taxopath import Classifier


@pytest.fixture(scope="session")
def model():
    return Classifier(UNEVEN).fit(*collection(420))


@pytest.fixture(scope="session")
def noisy_model():
    """Right about half of the time."""
    return Classifier(UNEVEN).fit(*collection(2500, signal=0.1))
