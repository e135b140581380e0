//! A list of kernel calls, from its first instruction to its run.

use std::collections::HashMap;
use std::ops::Range;

use railkit_kernels::{DType, Span};

use super::arena::{self, Block};
use super::frame::{Frame, Machine};
use super::profile::Label;
use super::value::{Home, Value};
use crate::graph::PassData;
use crate::{BoxError, Error, Result};

type Body = Box<dyn Fn(&Frame) -> Result<()> + Send + Sync>;

struct Instruction {
    label: Label,
    body: Body,
    /// The named tensors whose gradients are complete after it.
    completes: Vec<usize>,
}

/// A program that is still being written.
#[derive(Default)]
pub(crate) struct Assembler {
    instructions: Vec<Instruction>,
    blocks: Vec<Block>,
    /// For each named tensor, the last instruction that writes its gradient.
    gradient_writers: HashMap<usize, usize>,
}

impl Assembler {
    /// Working memory with stale contents.
    pub fn allocate(&mut self, dtype: DType, len: usize) -> Value {
        self.blocks.push(Block { bytes: len * dtype.size(), life: None });
        Value { home: Home::Working(self.blocks.len() - 1), start: 0, len, dtype }
    }

    pub fn emit(
        &mut self,
        label: Label,
        body: impl Fn(&Frame) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let (dry_run, now) = (Frame::DryRun(Default::default()), self.len());
        body(&dry_run)?;
        if let Frame::DryRun(used) = dry_run {
            for home in used.into_inner() {
                if let Home::Working(block) = home {
                    let life = &mut self.blocks[block].life;
                    *life = Some(life.as_ref().map_or(now, |life| *life.start())..=now);
                } else if let Home::Gradient(tensor) = home {
                    self.gradient_writers.insert(tensor, now);
                }
            }
        }
        self.instructions.push(Instruction { label, body: Box::new(body), completes: Vec::new() });
        Ok(())
    }

    /// The number of instructions so far.
    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    pub fn finish(mut self) -> Program {
        let mut writers = Vec::from_iter(self.gradient_writers);
        writers.sort_unstable();
        writers.into_iter().for_each(|(tensor, at)| self.instructions[at].completes.push(tensor));
        Program { instructions: self.instructions, blocks: arena::place(&self.blocks) }
    }
}

pub(crate) struct Program {
    instructions: Vec<Instruction>,
    /// The bytes of each working block within the arena.
    blocks: Vec<Range<usize>>,
}

impl Program {
    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    /// The size of the arena that it needs.
    pub fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.end).max().unwrap_or(0)
    }

    /// Runs some of the instructions, and tells `ready` of each gradient that they complete.
    pub fn run(
        &self,
        instructions: Range<usize>,
        machine: &mut Machine,
        data: &PassData,
        ready: &mut dyn FnMut(usize, Span) -> Result<(), BoxError>,
    ) -> Result<()> {
        for Instruction { label, body, completes } in &self.instructions[instructions] {
            body(&Frame::new(machine, label, &self.blocks, data))?;
            for &tensor in completes {
                ready(tensor, machine.store.gradient(tensor)?).map_err(Error::Callback)?;
            }
        }
        Ok(())
    }

    /// A result, between two runs of instructions.
    pub fn read<'a>(&self, value: Value, machine: &'a Machine) -> Result<Span<'a>> {
        let whole = match value.home {
            Home::Working(block) => machine.arena.span().slice(self.blocks[block].clone())?,
            Home::Tensor(tensor) => machine.store.values(tensor)?,
            home => {
                let reason = format!("{home:?} holds no tensor of a graph");
                return Err(railkit_kernels::Error::Invalid { operation: "reading", reason }.into());
            }
        };
        Ok(whole.reinterpret(value.dtype)?.slice(value.start..value.start + value.len)?)
    }
}
