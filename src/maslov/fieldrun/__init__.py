"""All that reads or writes the files and command lines of fieldrun, the tool of Scott's paper."""
