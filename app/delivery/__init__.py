"""The way from the buffer to Meadow: `prepare`, `links`, `identify`, `send` and `record`, in that order."""
