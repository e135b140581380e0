//! The stack machine of pickle protocols 0 to 5.

use std::collections::HashMap;

use super::opcode::*;
use super::{Id, Input, Node, Object, Pickle};
use crate::{Fault, limits};

/// Reads one pickle, and leaves `input` just after it.
pub(crate) fn parse(input: &mut Input) -> Result<Pickle, Fault> {
    let pickle = Pickle { nodes: Vec::new(), root: 0, embedded: HashMap::new(), size: 0 };
    let mut machine =
        Machine { pickle, stack: Vec::new(), marks: Vec::new(), memo: HashMap::new(), copied: 0 };
    loop {
        let [instruction] = input.array()?;
        if instruction == STOP {
            return Ok(Pickle { root: machine.pop()?, size: input.consumed, ..machine.pickle });
        }
        machine.step(instruction, input)?;
        let held = [
            machine.pickle.nodes.len(),
            machine.stack.len(),
            machine.marks.len(),
            machine.memo.len(),
            machine.copied,
        ];
        limits::PICKLE_VALUES.check(held.into_iter().max().unwrap_or(0) as u64)?;
    }
}

struct Machine {
    pickle: Pickle,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
    /// References put into containers, which one instruction can make many of.
    copied: usize,
}

impl Machine {
    fn step(&mut self, instruction: u8, input: &mut Input) -> Result<(), Fault> {
        let node = match instruction {
            NONE => Node::None,
            NEWTRUE => Node::Bool(true),
            NEWFALSE => Node::Bool(false),
            INT | LONG => input.integer_line()?,
            BININT => Node::Int(i32::from_le_bytes(input.array()?).into()),
            BININT1 => Node::Int(input.unsigned::<1>()? as i64),
            BININT2 => Node::Int(input.unsigned::<2>()? as i64),
            LONG1 => input.counted::<1, _>(Input::long)?,
            LONG4 => input.counted::<4, _>(Input::long)?,
            FLOAT => Node::Float(input.line()?.parse().map_err(Fault::malformed)?),
            BINFLOAT => Node::Float(f64::from_be_bytes(input.array()?)),
            STRING => input.quoted_line()?,
            SHORT_BINSTRING => input.counted::<1, _>(Input::old_string)?,
            BINSTRING => input.counted::<4, _>(Input::old_string)?,
            UNICODE => input.unicode_line()?,
            SHORT_BINUNICODE => input.counted::<1, _>(Input::text)?,
            BINUNICODE => input.counted::<4, _>(Input::text)?,
            BINUNICODE8 => input.counted::<8, _>(Input::text)?,
            SHORT_BINBYTES => Node::Bytes(input.counted::<1, _>(Input::skip)?),
            BINBYTES => Node::Bytes(input.counted::<4, _>(Input::skip)?),
            BINBYTES8 | BYTEARRAY8 => Node::Bytes(input.counted::<8, _>(Input::skip)?),
            EMPTY_LIST | EMPTY_SET => Node::List(Vec::new()),
            LIST | FROZENSET => Node::List(self.pop_marked()?),
            EMPTY_TUPLE => Node::Tuple(Vec::new()),
            TUPLE => Node::Tuple(self.pop_marked()?),
            TUPLE1 => Node::Tuple(self.pop_many(1)?),
            TUPLE2 => Node::Tuple(self.pop_many(2)?),
            TUPLE3 => Node::Tuple(self.pop_many(3)?),
            EMPTY_DICT => Node::Dict(Vec::new()),
            DICT => Node::Dict(pairs(&self.pop_marked()?)?),
            GLOBAL => global(&input.line()?, &input.line()?),
            STACK_GLOBAL => self.stack_global()?,
            EXT1 => global("extension", &input.unsigned::<1>()?.to_string()),
            EXT2 => global("extension", &input.unsigned::<2>()?.to_string()),
            EXT4 => global("extension", &input.unsigned::<4>()?.to_string()),
            BINPERSID => Node::Persistent(self.pop()?),
            PERSID => Node::Persistent(self.add(Node::Text(input.line()?.into()))),
            REDUCE | NEWOBJ | NEWOBJ_EX | INST | OBJ => self.call(instruction, input)?,
            _ => return self.rearrange(instruction, input),
        };
        let id = self.add(node);
        self.stack.push(id);
        Ok(())
    }

    /// The instructions that make no new value.
    fn rearrange(&mut self, instruction: u8, input: &mut Input) -> Result<(), Fault> {
        match instruction {
            PROTO => match input.array()? {
                [0..=5] => {}
                [version] => return Err(Fault::Unsupported(format!("pickle protocol {version}"))),
            },
            FRAME => drop(input.array::<8>()?),
            READONLY_BUFFER => {}
            NEXT_BUFFER => {
                let kind = "a pickle whose buffers are stored elsewhere";
                return Err(Fault::Unsupported(kind.into()));
            }
            MARK => self.marks.push(self.stack.len()),
            POP if self.marks.last() == Some(&self.stack.len()) => drop(self.marks.pop()),
            POP => drop(self.pop()?),
            POP_MARK => drop(self.pop_marked()?),
            DUP => self.stack.push(self.top()?),
            PUT => self.put(input.line()?.parse().map_err(Fault::malformed)?)?,
            BINPUT => self.put(input.unsigned::<1>()?)?,
            LONG_BINPUT => self.put(input.unsigned::<4>()?)?,
            MEMOIZE => self.put(self.memo.len() as u64)?,
            GET => self.get(input.line()?.parse().map_err(Fault::malformed)?)?,
            BINGET => self.get(input.unsigned::<1>()?)?,
            LONG_BINGET => self.get(input.unsigned::<4>()?)?,
            APPEND => self.pop_many(1).and_then(|items| self.append(items))?,
            APPENDS | ADDITEMS => self.pop_marked().and_then(|items| self.append(items))?,
            SETITEM => self.pop_many(2).and_then(|items| self.insert(&items))?,
            SETITEMS => self.pop_marked().and_then(|items| self.insert(&items))?,
            BUILD => self.build()?,
            _ => {
                return Err(Fault::malformed(format!(
                    "{instruction:#04x} is not a pickle instruction"
                )));
            }
        }
        Ok(())
    }

    fn stack_global(&mut self) -> Result<Node, Fault> {
        let [name, module] = [self.pop()?, self.pop()?].map(|id| self.pickle.text(id));
        let (module, name) =
            module.zip(name).ok_or_else(|| Fault::malformed("the name of a class is not text"))?;
        self.copied += (module.len() + name.len()) / 8;
        Ok(global(module, name))
    }

    /// Records the call and makes none.
    fn call(&mut self, instruction: u8, input: &mut Input) -> Result<Node, Fault> {
        let (class, args) = match instruction {
            INST => (self.add(global(&input.line()?, &input.line()?)), self.pop_marked()?),
            OBJ => self
                .pop_marked()?
                .split_first()
                .map(|(class, args)| (*class, args.to_vec()))
                .ok_or_else(underflow)?,
            _ => {
                let keywords = if instruction == NEWOBJ_EX { Some(self.pop()?) } else { None };
                let (args, class) = (self.pop()?, self.pop()?);
                let args = self
                    .pickle
                    .sequence(args)
                    .ok_or_else(|| Fault::malformed("a call's arguments are no tuple"))?;
                (class, args.iter().copied().chain(keywords).collect())
            }
        };
        let mut object =
            Object { class, args, state: None, items: Vec::new(), entries: Vec::new() };
        self.copied += object.args.len();
        self.normalise(&mut object);
        self.copied += object.args.len() + object.entries.len() + object.items.len();
        Ok(Node::Object(Box::new(object)))
    }

    /// Gives the indirect spellings of old protocols and of PyTorch the form of a direct call.
    fn normalise(&self, object: &mut Object) {
        let pickle = &self.pickle;
        match (pickle.global(object.class), &object.args[..]) {
            (Some("copy_reg._reconstructor" | "copyreg._reconstructor"), &[class, _, content]) => {
                (object.class, object.args) = (class, Vec::new());
                object.entries = pickle.entries(content).to_vec();
                object.items = pickle.sequence(content).unwrap_or_default().to_vec();
            }
            (
                Some("torch._tensor._rebuild_from_type" | "torch._tensor._rebuild_from_type_v2"),
                &[rebuild, _, args, _],
            ) => {
                (object.class, object.args) =
                    (rebuild, pickle.sequence(args).unwrap_or_default().to_vec());
            }
            (Some("collections.OrderedDict" | "collections.Counter"), &[content]) => {
                let pair = |&pair: &Id| {
                    pickle.sequence(pair)?.try_into().ok().map(|[key, value]: [Id; 2]| (key, value))
                };
                let pairs =
                    pickle.sequence(content).map(|pairs| pairs.iter().map_while(pair).collect());
                object.entries = pairs.unwrap_or_else(|| pickle.entries(content).to_vec());
            }
            _ => {}
        }
    }

    fn build(&mut self) -> Result<(), Fault> {
        let state = self.pop()?;
        let Node::Object(object) = self.top_mut()? else {
            return Err(Fault::malformed("state is set on no object"));
        };
        object.state = Some(state);
        Ok(())
    }

    fn append(&mut self, new: Vec<Id>) -> Result<(), Fault> {
        match self.top_mut()? {
            Node::List(items) => items.extend(new),
            Node::Object(object) => object.items.extend(new),
            _ => return Err(Fault::malformed("items are appended to no list")),
        }
        Ok(())
    }

    fn insert(&mut self, new: &[Id]) -> Result<(), Fault> {
        match self.top_mut()? {
            Node::Dict(entries) => entries.extend(pairs(new)?),
            Node::Object(object) => object.entries.extend(pairs(new)?),
            _ => return Err(Fault::malformed("items are set on no dict")),
        }
        Ok(())
    }

    fn add(&mut self, node: Node) -> Id {
        self.pickle.nodes.push(node);
        self.pickle.nodes.len() - 1
    }

    fn put(&mut self, key: u64) -> Result<(), Fault> {
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn get(&mut self, key: u64) -> Result<(), Fault> {
        self.stack.push(
            *self
                .memo
                .get(&key)
                .ok_or_else(|| Fault::malformed("a pickle refers to a value that it lacks"))?,
        );
        Ok(())
    }

    fn top(&self) -> Result<Id, Fault> {
        self.stack.last().copied().ok_or_else(underflow)
    }

    fn top_mut(&mut self) -> Result<&mut Node, Fault> {
        self.top().map(|id| &mut self.pickle.nodes[id])
    }

    fn pop(&mut self) -> Result<Id, Fault> {
        self.stack.pop().ok_or_else(underflow)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>, Fault> {
        let start = self.stack.len().checked_sub(count).ok_or_else(underflow)?;
        self.copied += count;
        Ok(self.stack.drain(start..).collect())
    }

    fn pop_marked(&mut self) -> Result<Vec<Id>, Fault> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_many(count.ok_or_else(underflow)?)
    }
}

/// Under one name for Python 2 and 3, and for NumPy 1 and 2.
fn global(module: &str, name: &str) -> Node {
    let module = match module {
        "__builtin__" => "builtins",
        "numpy.core.multiarray" => "numpy._core.multiarray",
        "numpy.core.numeric" => "numpy._core.numeric",
        other => other,
    };
    Node::Global(format!("{module}.{name}"))
}

fn pairs(items: &[Id]) -> Result<Vec<(Id, Id)>, Fault> {
    match items.as_chunks() {
        (pairs, []) => Ok(pairs.iter().map(|&[key, value]| (key, value)).collect()),
        _ => Err(Fault::malformed("a dict has a key without a value")),
    }
}

fn underflow() -> Fault {
    Fault::malformed("a pickle instruction lacks its operands")
}
