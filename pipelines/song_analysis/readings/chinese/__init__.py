"""Chinese words and pinyin, in Simplified and Traditional script."""
