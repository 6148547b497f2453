import time

PATIENCE = 90


def wait_for(condition, what, *, longest_pause=0.3):
    """Return the first true result of `condition`. It asks ever less often, leaving the cores to what it waits for."""
    deadline, pause = time.monotonic() + PATIENCE, min(0.05, longest_pause)
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.25, longest_pause)
    return result
