"""The operating system: processes, disk space, files and imports."""
