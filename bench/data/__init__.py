"""Turn any source of labelled images into uint8 arrays with class names and a fingerprint."""
