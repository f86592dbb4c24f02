"""Where the compiled library lies. The build reads this file too, before anything is installed."""

import hashlib
from pathlib import Path


def library_path() -> Path:
    """The name has a hash of the C files, so that a library which was built from other code is never loaded."""
    folder = Path(__file__).parent
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.[ch]")))
    return folder / f"fused-{hashlib.sha256(sources).hexdigest()[:12]}.so"
