//! Collects commands into runs, and replays a run that repeats as one CUDA graph.
//!
//! A run is its own key: the kernels, their grids and every byte of their arguments. So a graph is
//! never stale, and callers need not say which steps have a fixed shape.

use std::ptr::null_mut;
use std::thread::ThreadId;

use cudarc::driver::{result, sys};
use foldhash::HashMap;

use super::cudnn;
use super::driver::{Context, Doing, Event, Graph, Stream};
use crate::Result;

/// Short enough that the GPU starts on a step while the host still describes the rest.
const LONGEST_RUN: usize = 96;
const SHORTEST_GRAPH: usize = 8;
/// How often a run must come before it is captured, which costs more than a few launches.
const SIGHTINGS: u8 = 2;
/// A transformer's step is some 40 runs, for each of its sizes and numbers of boxes.
const REMEMBERED_RUNS: usize = 4096;

#[derive(PartialEq, Eq, Hash)]
pub(in crate::cuda) enum Command {
    Launch { function: usize, grid: [u32; 3], threads: u32, shared: u32, arguments: Vec<u8> },
    Copy { source: usize, target: usize, bytes: usize },
    Zero { address: usize, bytes: usize },
    Cudnn(cudnn::Call),
}

impl Command {
    /// Every address in a command is that of checked arguments or of scratch. The pool frees such
    /// memory only after a flush and a wait, and reuses it only for commands that come later.
    fn issue(&self, stream: &Stream) -> Result<()> {
        match *self {
            Self::Copy { bytes: 0, .. } | Self::Zero { bytes: 0, .. } => Ok(()),
            Self::Copy { source, target, bytes } => {
                let (source, target) = (source as u64, target as u64);
                // SAFETY: see above.
                unsafe { result::memcpy_dtod_async(target, source, bytes, stream.raw()) }
                    .doing("copying")
            }
            Self::Zero { address, bytes } => {
                // SAFETY: see above.
                unsafe { result::memset_d8_async(address as u64, 0, bytes, stream.raw()) }
                    .doing("zeroing")
            }
            Self::Launch { function, grid: [x, y, z], threads, shared, ref arguments } => {
                let mut size = arguments.len();
                // CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE, CU_LAUNCH_PARAM_END
                let extra = [1, arguments.as_ptr() as usize, 2, &raw mut size as usize, 0];
                let mut extra = extra.map(|word| word as *mut std::ffi::c_void);
                let (function, extra) = (function as sys::CUfunction, extra.as_mut_ptr());
                let (stream, unused) = (stream.raw(), null_mut());
                // SAFETY: see above. The driver copies the arguments before it returns.
                unsafe {
                    sys::cuLaunchKernel(
                        function, x, y, z, threads, 1, 1, shared, stream, unused, extra,
                    )
                }
                .doing("launching a kernel")
            }
            // SAFETY: see above.
            Self::Cudnn(ref call) => unsafe { call.issue() },
        }
    }
}

#[derive(Default)]
struct Run {
    sightings: u8,
    /// The number of launches up to its last sighting.
    last_seen: u64,
    graph: Option<Graph>,
}

/// How much of a GPU's work was replayed from CUDA graphs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replays {
    /// The kernels and copies that were replayed.
    pub replayed: u64,
    /// Those that were launched one by one.
    pub launched: u64,
    /// Why the first graph that could not be captured failed. Such work is slower, but right.
    pub first_failure: Option<String>,
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) replays: Replays,
    /// The only thread that may use the queue for now.
    pub(super) reserved_for: Option<ThreadId>,
    replay: bool,
    pending: Vec<Command>,
    runs: HashMap<Vec<Command>, Run>,
}

impl Queue {
    pub(super) fn new(replay: bool) -> Self {
        Self { replay, ..Self::default() }
    }

    pub(super) fn push(&mut self, next: Command, context: &Context, stream: &Stream) -> Result<()> {
        self.pending.push(next);
        let is_due = !self.replay || self.pending.len() == LONGEST_RUN;
        if is_due { self.flush(context, stream) } else { Ok(()) }
    }

    pub(super) fn flush(&mut self, context: &Context, stream: &Stream) -> Result<()> {
        let mut commands = std::mem::take(&mut self.pending);
        context.bind()?;
        // The copies at the end of a step put its losses in a new place each time.
        let copies = commands.iter().rev().take_while(|last| matches!(last, Command::Copy { .. }));
        let copies = commands.split_off(commands.len() - copies.count());
        self.run(commands, stream)?;
        self.replays.launched += copies.len() as u64;
        copies.iter().try_for_each(|copy| copy.issue(stream))
    }

    fn run(&mut self, commands: Vec<Command>, stream: &Stream) -> Result<()> {
        let issue = || commands.iter().try_for_each(|command| command.issue(stream));
        let count = commands.len() as u64;
        let last_seen = self.replays.launched + self.replays.replayed;
        let Some(run) = self.runs.get_mut(&commands) else {
            issue()?;
            self.replays.launched += count;
            if commands.len() >= SHORTEST_GRAPH {
                if self.runs.len() == REMEMBERED_RUNS {
                    self.forget_the_stalest();
                }
                self.runs.insert(commands, Run { sightings: 1, last_seen, graph: None });
            }
            return Ok(());
        };
        (run.sightings, run.last_seen) = (run.sightings.saturating_add(1), last_seen);
        if run.sightings == SIGHTINGS {
            // A run that cannot be captured, for want of memory say, still works launch by launch.
            match Graph::capture(stream, issue) {
                Ok(graph) => run.graph = Some(graph),
                Err(error) => _ = self.replays.first_failure.get_or_insert(error.to_string()),
            }
        }
        let Some(graph) = &run.graph else {
            self.replays.launched += count;
            return issue();
        };
        self.replays.replayed += count;
        // SAFETY: the graph does what `commands` would, and `Command::issue` holds for those.
        unsafe { graph.launch(stream) }
    }

    /// Runs what is pending twice as a graph, and records `start` between the two. That leaves out
    /// the host's cost of each call, as replay will.
    pub(super) fn flush_twice(&mut self, stream: &Stream, start: &Event) -> Result<()> {
        let commands = std::mem::take(&mut self.pending);
        if commands.is_empty() {
            return Ok(());
        }
        let issue = || commands.iter().try_for_each(|command| command.issue(stream));
        let graph = Graph::capture(stream, issue)?;
        // SAFETY: as in `run`.
        let launch = || unsafe { graph.launch(stream) };
        launch()?;
        start.record(stream)?;
        launch()
    }

    /// Ends a reservation, and drops the commands that its holder left when it failed.
    pub(super) fn release(&mut self) {
        self.reserved_for = None;
        self.pending.clear();
    }

    fn forget_the_stalest(&mut self) {
        let mut times = Vec::from_iter(self.runs.values().map(|run| run.last_seen));
        let (_, &mut first_kept, _) = times.select_nth_unstable(REMEMBERED_RUNS / 4);
        self.runs.retain(|_, run| run.last_seen >= first_kept);
    }

    /// Drops all graphs, which may name memory that is about to be freed.
    pub(super) fn forget(&mut self) {
        self.runs.clear();
    }
}
