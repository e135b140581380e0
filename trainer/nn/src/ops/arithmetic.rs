//! Elementwise arithmetic and comparisons.

use railkit_kernels::ops::{Binary, Unary};

use super::operand::Operand;
use crate::graph::operation::Function;
use crate::graph::{Element, Tensor};

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident: $function:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(&self) -> Self {
            self.pointwise(stringify!($method), Function::Unary(Unary::$function), &[])
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $method:ident: $function:ident,)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, other: impl Operand) -> Self {
            let function = Function::Binary(Binary::$function);
            self.pointwise(stringify!($method), function, &[&other.beside(self)])
        }
    )*};
}

/// Arithmetic, which `+`, `-`, `*` and `/` do as well. A chain of it is one pass over memory.
impl Tensor {
    unary! {
        /// The absolute value.
        abs: Abs,
        /// The next whole number below. It has no gradient.
        floor: Floor,
        /// The square root.
        sqrt: Sqrt,
        /// `e` to this power.
        exp: Exp,
        /// The natural logarithm.
        log: Log,
        /// The sine.
        sin: Sin,
        /// The cosine.
        cos: Cos,
        /// The arc tangent.
        atan: Atan,
        /// The hyperbolic tangent.
        tanh: Tanh,
        /// `1 / (1 + exp(-x))`.
        sigmoid: Sigmoid,
        /// `log(1 + exp(x))`, without overflow.
        softplus: Softplus,
        /// The error function.
        erf: Erf,
    }

    binary! {
        /// The sum.
        add: Add,
        /// The difference.
        sub: Sub,
        /// The product.
        mul: Mul,
        /// The quotient.
        div: Div,
        /// The larger of two. Where they are equal, they share the gradient. Of truth values it is "or".
        maximum: Max,
        /// The smaller of two. Of truth values it is "and".
        minimum: Min,
        /// Whether this is less.
        lt: Less,
        /// Whether the two are equal.
        eq: Equal,
    }

    /// Whether this is greater.
    pub fn gt(&self, other: impl Operand) -> Self {
        other.beside(self).lt(self)
    }

    /// Whether this is false, or zero.
    pub fn logical_not(&self) -> Self {
        self.eq(0.0)
    }

    /// `chosen` where this is true and `otherwise` elsewhere: `torch.where(self, chosen, otherwise)`.
    pub fn where_cond(&self, chosen: impl Operand, otherwise: impl Operand) -> Self {
        let (chosen, otherwise) = (chosen.beside(self), otherwise.beside(self));
        self.cast(Element::Bool).pointwise("where_cond", Function::Select, &[&chosen, &otherwise])
    }

    /// At least `low` and at most `high`, which may be infinite. The bounds themselves pass gradients.
    pub fn clamp(&self, low: f32, high: f32) -> Self {
        let above = if low == f32::NEG_INFINITY {
            self.clone()
        } else {
            self.lt(low).where_cond(low, self)
        };
        if high == f32::INFINITY { above } else { self.gt(high).where_cond(high, above) }
    }

    /// The product with itself.
    pub fn square(&self) -> Self {
        self * self
    }

    /// This to the power of `exponent`. Only a whole exponent takes a negative base.
    pub fn powf(&self, exponent: f32) -> Self {
        match exponent {
            _ if exponent.fract() != 0.0 => {
                self.pointwise("powf", Function::Unary(Unary::Power(exponent)), &[])
            }
            0.0 => self.full(self.shape(), 1.0),
            1.0 => self.clone(),
            ..0.0 => 1.0 / self.powf(-exponent),
            _ if exponent % 2.0 == 0.0 => self.powf(exponent / 2.0).square(),
            _ => self * self.powf(exponent - 1.0),
        }
    }
}
