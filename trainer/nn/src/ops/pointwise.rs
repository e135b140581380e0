//! The elementwise primitive, whose operands broadcast. Its methods are in `arithmetic` and `activation`.

use railkit_kernels::ops::{Activation, Binary, Term, Unary};

use super::{Gradients, Primitive, broadcast};
use crate::Result;
use crate::graph::operation::{Function, Source};
use crate::graph::{Element, Node, Operation, Tensor, elements};
use crate::program::{Formula, Lowered, Lowering, MAX_TERMS};

impl Tensor {
    pub(super) fn pointwise(&self, name: &str, function: Function, others: &[&Self]) -> Self {
        self.attempt(|| {
            let mut shape = self.shape().to_vec();
            for other in others {
                let both = broadcast(&shape, other.shape());
                self.check(both.is_some(), name, || {
                    format!("the shapes {shape:?} and {:?} do not broadcast", other.shape())
                })?;
                shape = both?;
            }
            let inputs = [&[self], others].concat();
            let element = result_element(function, &inputs);
            Some(self.record(Operation::Pointwise(function), &inputs, &shape, element))
        })
    }
}

fn result_element(function: Function, inputs: &[&Tensor]) -> Element {
    let (operands, only_chooses) = match function {
        Function::Binary(Binary::Less | Binary::Equal) => return Element::Bool,
        Function::Binary(Binary::Max | Binary::Min) => (inputs, true),
        Function::Select => (&inputs[1..], true),
        _ => (inputs, false),
    };
    let number = |input: &&Tensor| match input.source() {
        Some(Source::Number(number)) => Some(number),
        _ => None,
    };
    let tensors = operands.iter().filter(|input| number(input).is_none());
    let mut numbers = operands.iter().filter_map(number);
    match tensors.map(|input| input.element()).max() {
        Some(element) if element.is_float() => element,
        Some(Element::Index) if only_chooses && numbers.all(|it| it.fract() == 0.0) => {
            Element::Index
        }
        Some(Element::Bool) if only_chooses && numbers.next().is_none() => Element::Bool,
        _ => Element::Float,
    }
}

/// A node's formula, broadcast to `shape`. What would be computed many times is stored first.
pub(super) fn expanded(to: &mut Lowering, input: usize, shape: &[usize]) -> Result<Formula> {
    let formula = to.formula(input)?;
    if formula.len() == 1 || elements(formula.shape()) == elements(shape) {
        return Ok(formula.expand(shape));
    }
    Ok(Formula::stored(formula.shape(), to.stored(input)?).expand(shape))
}

impl Primitive for Function {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        // Stores the longest operand until the formula is short enough.
        loop {
            let (mut formula, mut terms) = (Formula::new(&node.shape), Vec::new());
            let mut longest = (0, 0);
            for &input in &node.inputs {
                let operand = expanded(to, input, &node.shape)?;
                longest = longest.max((operand.len(), input));
                terms.push(formula.include(&operand));
            }
            match *self {
                Self::Unary(function) => formula.push(Term::Unary(function, terms[0])),
                Self::Binary(function) => formula.push(Term::Binary(function, terms[0], terms[1])),
                Self::Select => formula.push(Term::Select(terms[0], terms[1], terms[2])),
                Self::Activate(activation) => formula.activate(activation, terms[0]),
            };
            if formula.len() <= MAX_TERMS {
                return Ok(formula.into());
            }
            to.stored(longest.1)?;
        }
    }

    fn gradients(&self, inputs: &[Tensor], y: &Tensor, grad: &Tensor) -> Gradients {
        let x = &inputs[0];
        let gradients = match *self {
            Self::Unary(function) => vec![unary_gradient(function, x, y, grad)],
            Self::Binary(function) => binary_gradients(function, [x, &inputs[1]], y, grad).into(),
            Self::Select => {
                vec![None, Some(x.where_cond(grad, 0.0)), Some(x.where_cond(0.0, grad))]
            }
            Self::Activate(activation) => vec![Some(activation_gradient(activation, y, grad))],
        };
        let to_input = |(grad, input): (Option<Tensor>, &Tensor)| Some(grad?.sum_to(input.shape()));
        gradients.into_iter().zip(inputs).map(to_input).collect()
    }
}

fn unary_gradient(function: Unary, x: &Tensor, y: &Tensor, grad: &Tensor) -> Option<Tensor> {
    Some(match function {
        Unary::Abs => grad * (x.gt(0.0) - x.lt(0.0)),
        Unary::Floor => return None,
        Unary::Sqrt => grad / (y * 2.0),
        Unary::Exp => grad * y,
        Unary::Log => grad / x,
        Unary::Sin => grad * x.cos(),
        Unary::Cos => -grad * x.sin(),
        Unary::Atan => grad / (1.0 + x.square()),
        Unary::Tanh => grad * (1.0 - y.square()),
        Unary::Sigmoid => grad * y * (1.0 - y),
        Unary::Softplus => grad * x.sigmoid(),
        Unary::Erf => grad * (-x.square()).exp() * std::f32::consts::FRAC_2_SQRT_PI,
        Unary::Power(power) => grad * x.powf(power - 1.0) * power,
    })
}

fn binary_gradients(
    function: Binary,
    [a, b]: [&Tensor; 2],
    y: &Tensor,
    grad: &Tensor,
) -> [Option<Tensor>; 2] {
    let where_true =
        |wins: Tensor| Some(a.eq(b).where_cond(grad * 0.5, wins.where_cond(grad, 0.0)));
    match function {
        Binary::Add => [grad.clone(), grad.clone()].map(Some),
        Binary::Sub => [grad.clone(), -grad].map(Some),
        Binary::Mul => [grad * b, grad * a].map(Some),
        Binary::Div => [grad / b, -grad * y / b].map(Some),
        Binary::Max => [b.lt(a), a.lt(b)].map(where_true),
        Binary::Min => [a.lt(b), b.lt(a)].map(where_true),
        Binary::Less | Binary::Equal => [None, None],
    }
}

fn activation_gradient(activation: Activation, y: &Tensor, grad: &Tensor) -> Tensor {
    let (low, high) = activation.bounds();
    let grad = y.eq(low).where_cond(0.0, grad);
    if high.is_finite() { y.eq(high).where_cond(0.0, grad) } else { grad }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::{Export, Exported, Kind, Site};

    impl Export for Function {
        fn export(&self, to: Site) -> Result<Exported> {
            // Feature maps stay as the convolutions on either side want them.
            let inputs = 0..to.node.inputs.len();
            let channels_first =
                to.node.shape.len() == 4 && inputs.clone().any(|at| to.is_channels_first(at));
            let operands = Vec::from_iter(inputs.map(|at| {
                let kind = if *self == Self::Select && at == 0 { Kind::Bool } else { Kind::Float };
                to.input_as(at, kind, channels_first)
            }));
            let mut operands: Vec<_> = operands.iter().map(String::as_str).collect();
            let (operator, numbers) = operator(*self);
            let numbers: Vec<_> = numbers.into_iter().map(|number| to.number(number)).collect();
            operands.extend(numbers.iter().map(String::as_str));
            let compares = matches!(self, Self::Binary(Binary::Less | Binary::Equal));
            let kind = if compares { Kind::Bool } else { Kind::Float };
            Ok(Exported { name: to.op(operator, &operands, &[]), kind, channels_first })
        }
    }

    /// The operator, and the numbers that follow its operands.
    fn operator(function: Function) -> (&'static str, Vec<f32>) {
        let name = match function {
            Function::Activate(Activation::Relu) => "Relu",
            Function::Activate(other) => return ("Clip", <[f32; 2]>::from(other.bounds()).into()),
            Function::Select => "Where",
            Function::Unary(function) => match function {
                Unary::Power(power) => return ("Pow", vec![power]),
                Unary::Abs => "Abs",
                Unary::Floor => "Floor",
                Unary::Sqrt => "Sqrt",
                Unary::Exp => "Exp",
                Unary::Log => "Log",
                Unary::Sin => "Sin",
                Unary::Cos => "Cos",
                Unary::Atan => "Atan",
                Unary::Tanh => "Tanh",
                Unary::Sigmoid => "Sigmoid",
                Unary::Softplus => "Softplus",
                Unary::Erf => "Erf",
            },
            Function::Binary(function) => match function {
                Binary::Add => "Add",
                Binary::Sub => "Sub",
                Binary::Mul => "Mul",
                Binary::Div => "Div",
                Binary::Max => "Max",
                Binary::Min => "Min",
                Binary::Less => "Less",
                Binary::Equal => "Equal",
            },
        };
        (name, Vec::new())
    }
}
