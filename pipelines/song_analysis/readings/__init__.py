"""Words and their readings: furigana and romaji, pinyin, and Korean romanisation.

The dictionaries list what is possible, a model chooses, the file overrules both, and a person
overrules all three. Everything here is thread-safe, and a dictionary loads on first use.
"""
