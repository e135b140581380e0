//! RT-DETR, D-FINE and DEIM against the originals' results, and against transformers, PyTorch and
//! ONNX Runtime.

mod case;
mod configs;
mod hub;
mod inference;
mod peers;
mod training;
