"""Japanese words, furigana and romaji."""
