//! Statistics, diff, extract, reduce and graphs.
