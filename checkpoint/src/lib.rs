//! Reads PyTorch, Paddle, MindSpore and safetensors weights, and writes durable checkpoints.
