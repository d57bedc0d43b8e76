"""The columns, and the corpus that holds them. Pickles find `Corpus` here."""

from retrykit.tables.corpus import Corpus, counted

__all__ = ["Corpus", "counted"]
