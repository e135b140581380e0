//! Pretrained weights from a model hub.
