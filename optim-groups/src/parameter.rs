/// What grouping needs to know of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter<'a> {
    /// Its full, dotted name.
    pub name: &'a str,
    /// Its dimensions.
    pub shape: &'a [usize],
    /// Whether the model lets it be trained.
    pub trainable: bool,
}

impl<'a> Parameter<'a> {
    /// A trainable parameter.
    pub fn new(name: &'a str, shape: &'a [usize]) -> Self {
        Self { name, shape, trainable: true }
    }

    /// Sets torch's `requires_grad`.
    #[must_use]
    pub fn trainable(self, trainable: bool) -> Self {
        Self { trainable, ..self }
    }
}
