"""Recordings: what is in them, their sound, and the clips that are cut from them.

PyAV moves packets and handles sound. ffmpeg, as a child process, encodes pictures and writes
tags. Every time comes from one `index` of the recording, so that sound and cuts always agree.
"""
