"""For checks that could hang or kill the process that runs them."""

import multiprocessing

PATIENCE_SECONDS = 120


def in_a_fresh_process(function, *args, method="spawn", patience=PATIENCE_SECONDS):
    """Fail unless `function(*args)` returns. Its traceback goes to standard error."""
    process = multiprocessing.get_context(method).Process(target=function, args=args)
    process.start()
    process.join(patience)
    hung = process.is_alive()
    process.kill()
    process.join()
    assert not hung, f"{function.__name__} did not finish"
    assert process.exitcode == 0, f"{function.__name__} failed"
