"""Does the job of tfnbcheck.pth where that is not installed, and then gives way to the Python's own `sitecustomize`.

Any Python may run this, so it keeps to what all of them know.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _here]
try:
    __import__("tfnbcheck.scripts.hook")
except (ImportError, SyntaxError):  # it is another environment's Python
    sys.modules.pop("tfnbcheck", None)
_ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    sys.modules["sitecustomize"] = _ours
    if getattr(error, "name", None) not in (None, "sitecustomize"):
        raise
