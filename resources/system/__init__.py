"""The operating system: processes, disk space, files and imports.

Whatever differs between Windows and the other systems is in this package.
"""
