//! Hands rank 0's message to the others through a shared folder, before they have a connection.
//!
//! Each rank asks with a token of its own, and accepts only an answer that repeats it. So the files
//! of an earlier job that was killed do no harm.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use crate::{BoxError, Ranks};

const POLL: Duration = Duration::from_millis(20);

/// Returns rank 0's `message` on every rank, once its files are gone again. `announced_by` is the
/// variable that says how many ranks there are.
pub(crate) fn share(
    folder: &Path,
    ranks: Ranks,
    announced_by: &str,
    message: &[u8],
    timeout: Duration,
) -> Result<Vec<u8>, BoxError> {
    fs::create_dir_all(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let (Ranks { rank, world_size, .. }, shown) = (ranks, folder.display());
    tracing::info!(
        "{announced_by} announces {world_size} ranks; rank {rank} awaits the others in {shown}"
    );
    let rendezvous = Rendezvous { folder, deadline: Instant::now() + timeout };
    match ranks.rank {
        0 => rendezvous.answer_all(ranks.world_size, message).map(|()| message.to_vec()),
        rank => rendezvous.ask(rank),
    }
}

struct Rendezvous<'a> {
    folder: &'a Path,
    deadline: Instant,
}

impl Rendezvous<'_> {
    fn files(&self, rank: usize) -> [PathBuf; 2] {
        ["question", "answer"].map(|kind| self.folder.join(format!(".rank{rank}.{kind}")))
    }

    fn ask(&self, rank: usize) -> Result<Vec<u8>, BoxError> {
        let [question, answer] = self.files(rank);
        let token = format!("{} {:?}\n", std::process::id(), SystemTime::now());
        write_atomically(&question, token.as_bytes())?;
        loop {
            let found = read(&answer)?.unwrap_or_default();
            if let Some(message) = found.strip_prefix(token.as_bytes()) {
                fs::remove_file(answer)?;
                // This tells rank 0 that the answer has arrived.
                fs::remove_file(question)?;
                return Ok(message.to_vec());
            }
            self.wait_for([0])?;
        }
    }

    fn answer_all(&self, world_size: usize, message: &[u8]) -> Result<(), BoxError> {
        // For each rank still to come, the token that was last answered.
        let mut waiting: BTreeMap<_, _> = (1..world_size).map(|rank| (rank, None)).collect();
        while !waiting.is_empty() {
            self.wait_for(waiting.keys().copied())?;
            for (rank, answered) in std::mem::take(&mut waiting) {
                let [question, answer] = self.files(rank);
                let token = read(&question)?;
                match &token {
                    None if answered.is_some() => continue,
                    Some(new) if token != answered => {
                        write_atomically(&answer, &[new, message].concat())?;
                    }
                    _ => {}
                }
                waiting.insert(rank, token);
            }
        }
        Ok(())
    }

    fn wait_for(&self, ranks: impl IntoIterator<Item = usize>) -> Result<(), BoxError> {
        if Instant::now() < self.deadline {
            thread::sleep(POLL);
            return Ok(());
        }
        let (ranks, folder) = (Vec::from_iter(ranks), self.folder.display());
        Err(format!("ranks {ranks:?} did not come to {folder}; all machines must share it").into())
    }
}

/// A reader never sees a part of `bytes`. Each file has one writer, so one temporary name will do.
fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), BoxError> {
    let partial = path.with_added_extension("partial");
    let written = fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, path));
    Ok(written.map_err(|error| format!("{}: {error}", path.display()))?)
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, BoxError> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(bytes.map_err(|error| format!("{}: {error}", path.display()))?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_three(rank: usize) -> Ranks {
        Ranks { rank, world_size: 3, local_rank: rank, local_size: 3 }
    }

    #[test]
    fn the_files_of_a_killed_job_are_ignored_and_none_are_left() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(".rank1.question"), "old\n").unwrap();
        fs::write(folder.path().join(".rank1.answer"), "old\nstale").unwrap();
        thread::scope(|scope| {
            for rank in 0..3 {
                let (folder, timeout) = (folder.path(), Duration::from_secs(600));
                scope.spawn(move || {
                    let message = share(folder, of_three(rank), "", &[7 + rank as u8], timeout);
                    assert_eq!(message.unwrap(), [7]);
                });
            }
        });
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn ranks_that_never_come_are_named() {
        let folder = tempfile::tempdir().unwrap();
        let error = share(folder.path(), of_three(0), "", b"id", Duration::ZERO).unwrap_err();
        assert!(error.to_string().starts_with("ranks [1, 2] did not come"), "{error}");
    }
}
