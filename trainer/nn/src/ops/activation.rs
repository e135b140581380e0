//! Activations, and dropout.

use std::f32::consts::FRAC_1_SQRT_2;

use railkit_kernels::ops::Activation;

use crate::graph::Tensor;
use crate::graph::operation::Function;

impl Tensor {
    /// `max(x, 0)`.
    pub fn relu(&self) -> Self {
        self.pointwise("relu", Function::Activate(Activation::Relu), &[])
    }

    /// `min(max(x, 0), 6)`.
    pub fn relu6(&self) -> Self {
        self.pointwise("relu6", Function::Activate(Activation::Relu6), &[])
    }

    /// `x * sigmoid(x)`.
    pub fn silu(&self) -> Self {
        self * self.sigmoid()
    }

    /// The exact GELU, by the error function.
    pub fn gelu(&self) -> Self {
        self * 0.5 * (1.0 + (self * FRAC_1_SQRT_2).erf())
    }

    /// In training, zeroes each element with the probability `rate` and scales the others up. The first
    /// axis counts the images. The mask is never stored: the backward pass draws it again.
    pub fn dropout(&self, rate: f32) -> Self {
        self.require((0.0..1.0).contains(&rate), &"dropout", || {
            format!("the rate must be at least 0 and below 1, but is {rate}")
        });
        if rate == 0.0 || !self.is_training() {
            return self.clone();
        }
        self.uniform(self.shape()).lt(rate).where_cond(0.0, self * (1.0 - rate).recip())
    }
}
