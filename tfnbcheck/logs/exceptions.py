"""A live exception, as the text that a log of it would hold."""

from __future__ import annotations

import re
from traceback import walk_tb

MESSAGE_LIMIT = 20_000
_FAMILY = re.compile(r"(?i)(?:packages[/\\]|^\w+: (?s:.*?))(?:tensorflow|tf_|keras|tensorboard|horovod)")


def describe(error: BaseException) -> str:
    """Each exception of the chain, oldest first, with the file that raised it. Source lines are left out.

    Empty if it came out of another package and nothing ties it to TensorFlow: PyTorch can lack cuDNN too.
    """
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and len(chain) < 10:
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    lines, passed = [], []
    for link in reversed(chain):
        files = [frame.f_code.co_filename for frame, _ in walk_tb(link.__traceback__)]
        passed += [file for file in files if "-packages" in file and "IPython" not in file]
        lines += [f'  File "{file}"' for file in files if not file.startswith("<")][-1:]
        message = str(link)
        if len(message) > 2 * MESSAGE_LIMIT:  # TensorFlow puts the cause after a long stack
            message = f"{message[:MESSAGE_LIMIT]}\n{message[-MESSAGE_LIMIT:]}"
        lines.append(f"{type(link).__name__}: {message}")
    return "\n".join(lines) + "\n" if not passed or any(map(_FAMILY.search, passed + lines)) else ""


def is_tensorflows(error: BaseException) -> bool:
    return type(error).__module__.startswith("tensorflow.")
