"""File formats that are not read, and how to convert each."""

from bench.data.readers.files import suffix

# Extension → the format's name, and a function that loads it.
UNSUPPORTED_FORMATS = {
    ".mat": ("MATLAB's .mat", "scipy.io.loadmat"),
    ".npy": ("NumPy's .npy", "numpy.load"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), ("HDF5", "h5py.File")),
    **dict.fromkeys((".pkl", ".pickle"), ("A pickle", "pickle.load")),
    **dict.fromkeys((".pt", ".pth"), ("A PyTorch file", "torch.load")),
    **dict.fromkeys((".xls", ".xlsx", ".ods"), ("A spreadsheet", "pandas.read_excel")),
    ".xml": ("XML", "pandas.read_xml"),
    ".parquet": ("Parquet, as a table of labels,", "pandas.read_parquet"),
    **dict.fromkeys((".csv", ".tsv"), ("A table of pixel values", "pandas.read_csv")),
}
SAVE_ARRAYS = "numpy.savez(path, images=..., labels=...), with images of shape (N, H, W) or (N, H, W, C)"


def how_to_convert(name: str, *, labels: bool = False) -> str | None:
    """Advice for a file of images, or of `labels`, in one of these formats; None for any other file."""
    if suffix(name) not in UNSUPPORTED_FORMATS:
        return None
    title, loader = UNSUPPORTED_FORMATS[suffix(name)]
    if labels:
        return f"{title} is not read; load it with {loader}, and save it as CSV with each image's file name and label"
    advice = f"{title} is not read; load it with {loader}, and save the arrays with {SAVE_ARRAYS}"
    if suffix(name) in (".csv", ".tsv"):
        advice += "; if it lists image files instead, set dataset.path to their folder and dataset.labels to the table"
    return advice
