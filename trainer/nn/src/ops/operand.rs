//! Tensors and numbers as the operands of arithmetic.

use crate::graph::Tensor;

/// A [`Tensor`], a reference to one, or an `f32`. A number takes the other operand's type.
pub trait Operand {
    /// The operand as a tensor in the trace of `other`.
    fn beside(&self, other: &Tensor) -> Tensor;
}

impl Operand for Tensor {
    fn beside(&self, _: &Tensor) -> Tensor {
        self.clone()
    }
}

impl Operand for f32 {
    fn beside(&self, other: &Tensor) -> Tensor {
        other.full(&[], *self)
    }
}

impl<T: Operand> Operand for &T {
    fn beside(&self, other: &Tensor) -> Tensor {
        T::beside(self, other)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        operators!(@for $operator $method Tensor);
        operators!(@for $operator $method &Tensor);
    )*};
    (@for $operator:ident $method:ident $tensor:ty) => {
        impl<T: Operand> std::ops::$operator<T> for $tensor {
            type Output = Tensor;

            fn $method(self, other: T) -> Tensor {
                Tensor::$method(&self, other)
            }
        }

        impl std::ops::$operator<$tensor> for f32 {
            type Output = Tensor;

            fn $method(self, other: $tensor) -> Tensor {
                Tensor::$method(&other.full(&[], self), other)
            }
        }
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl std::ops::Neg for &Tensor {
    type Output = Tensor;

    fn neg(self) -> Tensor {
        self * -1.0
    }
}

impl std::ops::Neg for Tensor {
    type Output = Tensor;

    fn neg(self) -> Tensor {
        -&self
    }
}
