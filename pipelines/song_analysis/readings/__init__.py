"""Words and their readings: furigana and romaji, pinyin, and Korean romanisation.

The dictionaries list what is possible, a model chooses, the file overrules both, and a person
overrules all three. Everything here is thread-safe, and a dictionary loads on first use.
"""

from pipelines.song_analysis.readings.corrections import with_reading
from pipelines.song_analysis.readings.display import line_reading, line_romanization, ruby
from pipelines.song_analysis.readings.lookup import credits, look_up
from pipelines.song_analysis.readings.reconciliation import ProposedWord, Reconciled, reconcile

__all__ = [
    "ProposedWord",
    "Reconciled",
    "credits",
    "line_reading",
    "line_romanization",
    "look_up",
    "reconcile",
    "ruby",
    "with_reading",
]
