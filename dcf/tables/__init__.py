"""Whatever users have, as Arrow tables piece by piece; and result tables, as files.

`scan` samples each input as a `Source`, decides once what its columns mean, and pairs that
decision with each stretch of rows. Nothing here imports pandas, SciPy or Dask unless the input
needs it.
"""

from dcf.tables.pieces import Batch, Piece
from dcf.tables.scanning import EmptyInput, Kind, Scan, scan
from dcf.tables.writing import write

__all__ = ["Batch", "EmptyInput", "Kind", "Piece", "Scan", "scan", "write"]
