"""Where the compiled library lies. The build reads this file too, before anything is installed."""

import hashlib
import platform
import sys
from pathlib import Path


def library_path() -> Path:
    """The name has the platform and a hash of the C files, so that one built for anything else is never loaded."""
    folder = Path(__file__).parent
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.[ch]")))
    digest = hashlib.sha256(sources).hexdigest()[:12]
    return folder / f"fused-{sys.platform}-{platform.machine()}-{digest}.so"
