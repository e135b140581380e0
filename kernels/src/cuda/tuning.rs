//! Chooses between the own kernels and cuDNN by timing both, and keeps the choices in a file.
//!
//! The two round differently, so a run that chose afresh after resuming would not repeat its bits.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::problem::Problem;
use super::runtime::Gpu;
use super::runtime::cudnn::{Handle, Plan};
use crate::{Error, Result};

const LARGEST_WORKSPACE: usize = 1 << 30;

#[derive(Clone)]
pub(super) enum Engine {
    Own,
    Cudnn(Arc<Plan>),
}

/// For each problem, whether cuDNN won. In the file, that is a line such as `cudnn: Forward f32 …`.
struct Choices {
    path: PathBuf,
    on_cudnn: BTreeMap<String, bool>,
}

impl Choices {
    fn read(path: &Path) -> Result<Self> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text.map_err(|error| Error::Cuda(format!("{}: {error}", path.display())))?,
        };
        let parse = |(index, line): (usize, &str)| match line.split_once(": ") {
            Some((engine @ ("own" | "cudnn"), problem)) => Ok((problem.into(), engine == "cudnn")),
            _ => Err(Error::Cuda(format!(
                "{}:{}: expected `own: ` or `cudnn: `; delete the file to choose afresh",
                path.display(),
                index + 1
            ))),
        };
        let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        Ok(Self { path: path.into(), on_cudnn: lines.map(parse).collect::<Result<_>>()? })
    }

    fn keep(&mut self, problem: String, on_cudnn: bool) -> Result<()> {
        self.on_cudnn.insert(problem, on_cudnn);
        let line = |(problem, &on_cudnn): (&String, &bool)| {
            format!("{}: {problem}\n", if on_cudnn { "cudnn" } else { "own" })
        };
        // Renamed into place, so that a killed run leaves a whole file.
        let draft = self.path.with_added_extension("part");
        fs::write(&draft, self.on_cudnn.iter().map(line).collect::<String>())
            .and_then(|()| fs::rename(&draft, &self.path))
            .map_err(|error| Error::Cuda(format!("{}: {error}", self.path.display())))
    }
}

pub(super) struct Tuning {
    engines: HashMap<Problem, Engine>,
    choices: Choices,
    pub(super) handle: Arc<Handle>,
    /// The handle needs the GPU's context and stream.
    gpu: Arc<Gpu>,
}

impl Tuning {
    pub(super) fn new(gpu: &Arc<Gpu>, handle: Arc<Handle>, path: &Path) -> Result<Self> {
        Ok(Self {
            engines: HashMap::new(),
            choices: Choices::read(path)?,
            handle,
            gpu: gpu.clone(),
        })
    }

    /// `time` runs the problem on an engine, and says how long that took.
    pub(super) fn choose(
        &mut self,
        problem: Problem,
        time: impl Fn(&Engine) -> Result<f32>,
    ) -> Result<Engine> {
        if let Some(engine) = self.engines.get(&problem) {
            return Ok(engine.clone());
        }
        let plan = self.gpu.on_stream(|_| Ok(Plan::new(&self.handle, problem)))?;
        let plan = plan.filter(|plan| plan.workspace_bytes <= LARGEST_WORKSPACE);
        let cudnn = plan.map(|plan| Engine::Cudnn(Arc::new(plan)));
        let name = problem.to_string();
        let on_cudnn = match (self.choices.on_cudnn.get(&name), &cudnn) {
            (Some(&kept), _) => kept,
            (None, None) => false,
            (None, Some(cudnn)) => {
                // An engine loses if it refuses only now, lacks the memory or cannot be captured.
                // Only a broken GPU is an error, and that fails the wait too.
                let loses = |_| self.gpu.synchronise().map(|()| f32::INFINITY);
                let wins = time(cudnn).or_else(loses)? < time(&Engine::Own).or_else(loses)?;
                self.choices.keep(name, wins)?;
                wins
            }
        };
        let engine = cudnn.filter(|_| on_cudnn).unwrap_or(Engine::Own);
        self.engines.insert(problem, engine.clone());
        Ok(engine)
    }
}
