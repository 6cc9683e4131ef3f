"""A folder of files: what to do with each, doing it, and the record of what is finished."""
