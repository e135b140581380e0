//! Agreement with PyTorch and ONNX Runtime. Needs `RAILKIT_SHARED`, `RAILKIT_PYTHON`, and the
//! timm weights of ResNet-18 and ResNet-50 from the Hugging Face hub or its cache.

mod exchange;
mod onnx;
mod pytorch;
