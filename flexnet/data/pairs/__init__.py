"""Photo pairs as training data. The public names are those of `flexnet.data`."""
