"""Any source → uint8 images, labels, class names and a fingerprint."""
