//! The functions of one and of two numbers that a [`Pointwise`](super::Pointwise) is made of.

/// A function of one number.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names are those of mathematics")]
pub enum Unary {
    Abs,
    Floor,
    Sqrt,
    Exp,
    /// The natural logarithm.
    Log,
    Sin,
    Cos,
    Atan,
    Tanh,
    Sigmoid,
    /// `log(1 + exp(x))`, without overflow.
    Softplus,
    Erf,
    /// `exp(power * log(x))`, so NaN below zero.
    Power(f32),
}

impl Unary {
    pub(super) fn apply(self, x: f64) -> f64 {
        match self {
            Self::Abs => x.abs(),
            Self::Floor => x.floor(),
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Atan => x.atan(),
            Self::Tanh => x.tanh(),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::Erf => libm::erf(x),
            Self::Power(power) => (f64::from(power) * x.ln()).exp(),
        }
    }
}

/// A function of two numbers. Comparisons give 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are those of mathematics")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// NaN if either is, so that divergence shows.
    Max,
    /// Likewise.
    Min,
    Less,
    Equal,
}

impl Binary {
    pub(super) fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Max | Self::Min if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Max => a.max(b),
            Self::Min => a.min(b),
            Self::Less => (a < b).into(),
            Self::Equal => (a == b).into(),
        }
    }
}
