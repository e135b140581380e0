//! Trains detectors and classifiers from the configs, data and weights you already have.
