//! The stack machine of pickle protocols 0 to 5. The instructions have the names of Python's `pickletools`.

use std::collections::HashMap;

use super::{Id, Input, Node, Object, Pickle};
use crate::{Fault, limits};

const STOP: u8 = b'.';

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
            b'N' => Node::None,                                                    // NONE
            0x88 | 0x89 => Node::Bool(instruction == 0x88), // NEWTRUE, NEWFALSE
            b'I' | b'L' => input.integer_line()?,           // INT, LONG
            b'J' => Node::Int(i32::from_le_bytes(input.array()?).into()), // BININT
            b'K' => Node::Int(input.unsigned::<1>()? as i64), // BININT1
            b'M' => Node::Int(input.unsigned::<2>()? as i64), // BININT2
            0x8a => input.unsigned::<1>().and_then(|len| input.long(len))?, // LONG1
            0x8b => input.unsigned::<4>().and_then(|len| input.long(len))?, // LONG4
            b'F' => Node::Float(input.line()?.parse().map_err(Fault::malformed)?), // FLOAT
            b'G' => Node::Float(f64::from_be_bytes(input.array()?)), // BINFLOAT
            b'S' => input.quoted_line()?,                   // STRING
            b'U' => input.unsigned::<1>().and_then(|len| input.old_string(len))?, // SHORT_BINSTRING
            b'T' => input.unsigned::<4>().and_then(|len| input.old_string(len))?, // BINSTRING
            b'V' => input.unicode_line()?,                  // UNICODE
            0x8c => input.unsigned::<1>().and_then(|len| input.text(len))?, // SHORT_BINUNICODE
            b'X' => input.unsigned::<4>().and_then(|len| input.text(len))?, // BINUNICODE
            0x8d => input.unsigned::<8>().and_then(|len| input.text(len))?, // BINUNICODE8
            b'C' => Node::Bytes(input.unsigned::<1>().and_then(|len| input.skip(len))?), // SHORT_BINBYTES
            b'B' => Node::Bytes(input.unsigned::<4>().and_then(|len| input.skip(len))?), // BINBYTES
            0x8e | 0x96 => Node::Bytes(input.unsigned::<8>().and_then(|len| input.skip(len))?), // BINBYTES8, BYTEARRAY8
            b']' | 0x8f => Node::List(Vec::new()), // EMPTY_LIST, EMPTY_SET
            b'l' | 0x91 => Node::List(self.pop_marked()?), // LIST, FROZENSET
            b')' => Node::Tuple(Vec::new()),       // EMPTY_TUPLE
            b't' => Node::Tuple(self.pop_marked()?), // TUPLE
            0x85..=0x87 => Node::Tuple(self.pop_many(usize::from(instruction - 0x84))?), // TUPLE1 to TUPLE3
            b'}' => Node::Dict(Vec::new()), // EMPTY_DICT
            b'd' => Node::Dict(pairs(&self.pop_marked()?)?), // DICT
            b'c' => global(&input.line()?, &input.line()?), // GLOBAL
            0x82 => global("extension", &input.unsigned::<1>()?.to_string()), // EXT1
            0x83 => global("extension", &input.unsigned::<2>()?.to_string()), // EXT2
            0x84 => global("extension", &input.unsigned::<4>()?.to_string()), // EXT4
            b'Q' => Node::Persistent(self.pop()?), // BINPERSID
            b'P' => Node::Persistent(self.add(Node::Text(input.line()?.into()))), // PERSID
            0x93 => self.stack_global()?,
            b'R' | 0x81 | 0x92 | b'i' | b'o' => self.call(instruction, input)?,
            _ => return self.rearrange(instruction, input),
        };
        let id = self.add(node);
        self.stack.push(id);
        Ok(())
    }

    /// The instructions that make no new value.
    fn rearrange(&mut self, instruction: u8, input: &mut Input) -> Result<(), Fault> {
        match instruction {
            0x80 => match input.array()? {
                [0..=5] => {} // PROTO
                [version] => return Err(Fault::Unsupported(format!("pickle protocol {version}"))),
            },
            0x95 => drop(input.array::<8>()?), // FRAME
            0x98 => {}                         // READONLY_BUFFER
            0x97 => {
                return Err(Fault::Unsupported(
                    "a pickle whose buffers are stored elsewhere".into(),
                ));
            } // NEXT_BUFFER
            b'(' => self.marks.push(self.stack.len()), // MARK
            b'0' if self.marks.last() == Some(&self.stack.len()) => drop(self.marks.pop()), // POP, of a mark
            b'0' => drop(self.pop()?),                                                      // POP
            b'1' => drop(self.pop_marked()?),     // POP_MARK
            b'2' => self.stack.push(self.top()?), // DUP
            b'p' => self.put(input.line()?.parse().map_err(Fault::malformed)?)?, // PUT
            b'q' => self.put(input.unsigned::<1>()?)?, // BINPUT
            b'r' => self.put(input.unsigned::<4>()?)?, // LONG_BINPUT
            0x94 => self.put(self.memo.len() as u64)?, // MEMOIZE
            b'g' => self.get(input.line()?.parse().map_err(Fault::malformed)?)?, // GET
            b'h' => self.get(input.unsigned::<1>()?)?, // BINGET
            b'j' => self.get(input.unsigned::<4>()?)?, // LONG_BINGET
            b'a' => self.pop_many(1).and_then(|items| self.append(items))?, // APPEND
            b'e' | 0x90 => self.pop_marked().and_then(|items| self.append(items))?, // APPENDS, ADDITEMS
            b's' => self.pop_many(2).and_then(|items| self.insert(&items))?,        // SETITEM
            b'u' => self.pop_marked().and_then(|items| self.insert(&items))?,       // SETITEMS
            b'b' => self.build()?,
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

    /// REDUCE, NEWOBJ, NEWOBJ_EX, INST and OBJ: records the call and makes none.
    fn call(&mut self, instruction: u8, input: &mut Input) -> Result<Node, Fault> {
        let (class, args) = match instruction {
            b'i' => (self.add(global(&input.line()?, &input.line()?)), self.pop_marked()?),
            b'o' => self
                .pop_marked()?
                .split_first()
                .map(|(class, args)| (*class, args.to_vec()))
                .ok_or_else(underflow)?,
            _ => {
                let keywords = if instruction == 0x92 { Some(self.pop()?) } else { None };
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
