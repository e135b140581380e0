//! Every operation on every device agrees with its reference, on awkward shapes.

mod conv;
mod elementwise;
mod harness;
mod loss;
mod norm;
mod pool;
mod tensor;
