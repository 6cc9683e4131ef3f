"""Photo file formats. The public names are those of `flexnet.data`."""
