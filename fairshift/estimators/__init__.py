"""scikit-learn classifiers over the pipeline, with Fairlearn's conventions."""
