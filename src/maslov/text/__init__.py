"""From text and files to token ids, and back. Nothing here needs weights."""
