"""The command line: one file for each command, and each a thin shell around one public function.

Every command's file is imported at the start, for `--help`. So a command imports its view, and anything else that is
slow to import, inside its function.
"""
