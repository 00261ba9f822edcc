import time


def until(condition, seconds=90):
    """The first true value of `condition()`."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    return value
