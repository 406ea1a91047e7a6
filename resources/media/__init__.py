"""Inspect recordings, extract their audio, and cut clips from them.

PyAV copies packets and handles audio. ffmpeg, as a child process, encodes video and writes tags.
All times come from one `index` of the recording, so that audio and cuts always agree.
"""
