"""Times jobs in turns so short that the machine's drift slows them all alike."""

import multiprocessing
import os
import signal

TURN_SECONDS = 0.1


def in_turns(*jobs):
    """What each job returns. Each has a process of its own, and only one runs at a time."""
    context = multiprocessing.get_context("fork")
    results = context.Array("d", len(jobs))

    def work(index):
        os.kill(os.getpid(), signal.SIGSTOP)
        results[index] = jobs[index]()

    processes = [context.Process(target=work, args=(index,)) for index in range(len(jobs))]
    for process in processes:
        process.start()
        os.waitpid(process.pid, os.WUNTRACED)
    while running := [process for process in processes if process.is_alive()]:
        for process in running:
            os.kill(process.pid, signal.SIGCONT)
            process.join(TURN_SECONDS)
            if process.is_alive():
                os.kill(process.pid, signal.SIGSTOP)
    assert not any(process.exitcode for process in processes), "a job failed"
    return list(results)
