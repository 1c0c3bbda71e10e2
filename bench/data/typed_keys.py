from bench.config.overrides import dataset_settings as typed_settings  # noqa: F401  MOVED
from bench.config.yaml_files import dump  # MOVED

dataset_block = lambda s: dump({"dataset": s.model_dump(exclude_defaults=True) | {"resolution": s.resolution}})  # noqa: E731  MOVED
