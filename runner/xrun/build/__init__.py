"""Building: flags, source trees, and incremental compile and link steps on any machine."""
