from bench.evaluation.classifier import TrainedClassifier, classifier_key, obtain_classifier  # noqa: F401  MOVED
