"""The parts of the page. Each turns boards into blocks, and reads and writes no file."""
