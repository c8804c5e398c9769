"""The emotion corpora's layouts, and how `check` reads ratings, sound and faces."""

from emotion.corpora.muse import MUSE
from emotion.corpora.readers import READERS
from emotion.corpora.recola import AVEC, RECOLA
from emotion.corpora.sewa import SEWA

LAYOUTS = {"avec2015": AVEC, "avec2016": AVEC, "recola": RECOLA, "sewa": SEWA, "muse": MUSE}

__all__ = ["LAYOUTS", "READERS"]
