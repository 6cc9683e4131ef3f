"""Video, through the optional PyAV."""
