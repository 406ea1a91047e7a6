"""Song analysis: a lyric file in, every line read, translated and explained."""
