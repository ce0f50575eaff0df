import signal

import pytest
from synthetic import UNEVEN, collection

from taxopath import Classifier

# Under `nohup` or `&` these are ignored, which the commands that tests start would inherit.
for number in filter(None, (getattr(signal, name, None) for name in ("SIGINT", "SIGHUP"))):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def model():
    return Classifier(UNEVEN).fit(*collection(420))


@pytest.fixture(scope="session")
def noisy_model():
    """Right about half of the time."""
    return Classifier(UNEVEN).fit(*collection(2500, signal=0.1))
