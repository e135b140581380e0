//! Trained models, ready to predict.
