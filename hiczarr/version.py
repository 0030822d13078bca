"""The package's version. The store format has its own, in `hiczarr.schema.store`."""

__version__ = "0.2.0"
