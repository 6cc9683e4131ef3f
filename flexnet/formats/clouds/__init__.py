"""Point cloud formats. The public names are those of `flexnet.formats`."""
