"""One reader for each kind of source. Each lists its images and class labels as a `Listing`."""
