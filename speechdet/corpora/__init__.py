"""The speaking corpora's layouts, and how `check` reads speaking labels."""

from speechdet.corpora.conflab import CONFLAB
from speechdet.corpora.matchnmingle import MATCHNMINGLE
from speechdet.corpora.mediaeval import MEDIAEVAL
from speechdet.corpora.readers import READERS

LAYOUTS = {"mediaeval": MEDIAEVAL, "matchnmingle": MATCHNMINGLE, "conflab": CONFLAB}

__all__ = ["LAYOUTS", "READERS"]
