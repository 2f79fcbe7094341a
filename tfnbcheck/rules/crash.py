"""The process died, and nothing says why."""

from __future__ import annotations

from ..model.deaths import Death
from ..model.facts import Facts
from ..model.findings import Finding
from ..model.fixes import Fix
from .advice import running as advice
from .base import Evidence, Note, Rule, native_only

CRASHED = "kernel-crashed"


_FIND_THE_LINE = (
    "Find the line that does it by running the code in smaller parts. If it is an import, change the order of the "
    "imports. If it is a call, install the package that it belongs to again, or try another version of that package."
)


def _whose(_: Evidence, facts: Facts | None) -> Note | None:
    if facts and not facts.process.ended:
        return Note("harmless", "Another process ended", "It was not this kernel.")
    return None


def _words(death: Death) -> tuple[str, str, str]:
    """A title, what it means, and what to do."""
    if death.kind == "aborted":
        return (
            "A compiled library ended the process",
            "A library does that, with `abort()`, when one of its own checks fails. It may be TensorFlow or another "
            "library.",
            f"Read the last lines, where the library often says why. {_FIND_THE_LINE}",
        )
    if death.kind == "faulted":
        return (
            "A compiled library crashed",
            "This is a bug in a compiled library, or two libraries that do not fit together. It may be TensorFlow or "
            "another library.",
            _FIND_THE_LINE,
        )
    if death.kind == "terminated":
        return (
            f"Another program ended it, with {death.signal or 'a signal'}",
            "This was no crash. The usual senders are the `kill` command, a job's time limit, a server that stops idle "
            "sessions, and a guard against full memory such as earlyoom.",
            "If you did not end it yourself, check the limits of your job or server. In a long run, save checkpoints, "
            "so that you can go on from the last one.",
        )
    if death.kind == "exited":
        return (
            f"The code itself ended the process, with exit status {death.status}",
            "This was no crash. A call such as `os._exit()` ends the process at once, with no traceback.",
            "If you did not mean that, look for such a call in your code and in the packages that it calls.",
        )
    other = "A forced restart of a busy kernel looks the same, and so does a native library that calls `exit()`."
    return (
        "It was killed from outside, with no message",
        f"That is most often the system running out of RAM. {other if death.kind == 'vanished' else ''}".strip(),
        "Watch RAM while you repeat the run. If it runs out, use smaller batches, or give the job, the container or "
        'WSL more memory. On Linux, `dmesg` says "Killed process" when the system has done this.',
    )


def unexplained_death(death: Death) -> Finding:
    """For a process whose last lines name no cause. All that is known is how it ended."""
    title, detail, steps = _words(death)
    return Finding(CRASHED, "broken", title, detail, fixes=(Fix("by-hand", "What to do", steps=steps),))


RULES = (
    Rule(
        CRASHED,
        "The process died, and the log shows no cause",
        "A stock kernel loses the last native lines before a crash. A kill with no message is most often the system "
        "running out of RAM; on Windows, code 3221226505 is most often a cuDNN file or `zlibwapi.dll` that is missing.",
        'Watch RAM while you repeat the run, or look for "Killed process" in `dmesg`. With tfnbcheck loaded, the next '
        "kernel shows the last native lines; `%tfcheck report` gathers what a bug report needs.",
        reads=native_only,
        symptoms="""
            ^{Killed|Aborted|Abort trap|Segmentation fault|Bus error|Floating point exception}
            {Fatal Python error|Windows fatal exception}: {Aborted|Segmentation fault|Bus error|access violation|code}
            {Segmentation fault|Aborted|Bus error} (core dumped)
            KernelRestarter: restarting kernel
            AsyncIOLoopKernelRestarter: restarting kernel
            {kernel process died|kernel appears to have died|Kernel died|DeadKernelError|The kernel has died}
            {The Kernel crashed while executing code|Your session crashed for an unknown reason}
            An error {ocurred|occurred} while starting the kernel
            {exit code|ExitCode:|exited with code} {134|137|139|-1073740791|-1073741819|3221226505|3221225477}
            {interrupted by signal|Received signal|zsh: segmentation fault|zsh: killed|zsh: abort}
            {Kernel Restarting|Canceled future for execute_request}
            WARNING:root:kernel ... restarted
            {Python has stopped working|Python quit unexpectedly|0xC0000409|0xC0000005|SIGSEGV|SIGABRT}
            {double free or corruption|corrupted double-linked list|stack smashing detected}
            {free()|munmap_chunk()|realloc()}: invalid {pointer|next size|size}
            malloc(): {memory corruption|corrupted|invalid size|unaligned}
            {exit code|ExitCode:|exited with code} {-1073741571|3221225725|-1073740940|3221226356}
            {Erreur de segmentation|Speicherzugriffsfehler|Speicherabzug geschrieben}
            pointer being freed was not allocated
            {segmentation fault|killed|abort|bus error} {python|ipython}
        """,
        unless="^{Aborted: ... retry|AbortedError|Aborted!|Aborted by}",
        refine=_whose,
        advise=advice.crash,
    ),
)
