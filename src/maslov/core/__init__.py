"""What every other package stands on: errors, files, intervals, progress, threads and the array backends."""
