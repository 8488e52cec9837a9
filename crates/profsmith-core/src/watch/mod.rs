//! Folds raw profiles into a running total as they appear, and deletes them on request.
//!
//! A round merges the finished files into the total, and writes that. To delete them, it first
//! renames them, so that a later process that reopens a name starts a new file; then it writes the
//! journal, then the output, and only then deletes. So after a crash at any point, the journal and
//! the output together tell whether the renamed files have been counted.

mod files;
mod journal;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use same_file::Handle;

use self::files::{Candidate, Stamp, Writers};
use self::journal::Journal;
use crate::input::Input;
use crate::instr::{self, IndexedWriter, InstrProfile, MergeOptions, WriteOptions};
use crate::merge::{FailureMode, Job, MergeError};
use crate::output::write_durably;
use crate::{Error, Notice, NoticeKind, Result};

/// What to watch for, and what to make of it.
#[derive(Clone, Debug, Default)]
pub struct WatchOptions {
    /// Delete each input once its counts are durably in the output.
    pub delete_inputs: bool,
    /// Leave the functions that never ran out of the output.
    pub sparse: bool,
    /// Fail instead of writing an output that lacks something of the inputs.
    pub strict: bool,
    /// What to do about inputs that are still bad at the end.
    pub failure_mode: FailureMode,
    /// Files below the folder that are no inputs. The output and its own files never are.
    pub excluded: Vec<PathBuf>,
    /// How to merge. The total is merged again in each round, so renames must not form a chain.
    pub merge: MergeOptions,
    /// How to write.
    pub write: WriteOptions,
}

/// A folder being merged into one output.
pub struct Watcher {
    folder: PathBuf,
    output: PathBuf,
    options: WatchOptions,
    lock: (PathBuf, File),
    journal: Journal,
    /// The sum so far as an indexed file, before it is made sparse.
    total: Option<Input>,
    inputs: usize,
    /// The inputs that are in the total and still in the folder.
    counted: HashMap<PathBuf, Stamp>,
    /// The files that could not be read as they were. They get another try when they change.
    unreadable: HashMap<PathBuf, Stamp>,
}

impl Watcher {
    /// Starts watching. The output is continued if an earlier watch deleted its inputs, and is
    /// replaced otherwise.
    pub fn new(folder: &Path, output: &Path, mut options: WatchOptions) -> Result<Self> {
        // A round has the heap profiles of only some of the programs.
        options.merge.heap.allow_unused_binaries = true;
        fs::create_dir_all(folder).map_err(|error| Error::from(error).in_file(folder))?;
        let lock = take_lock(output)?;
        let (journal, total) = Journal::recover(output)?;
        let (counted, unreadable) = Default::default();
        let (folder, output) = (folder.to_owned(), output.to_owned());
        let watcher =
            Self { folder, output, options, lock, journal, total, inputs: 0, counted, unreadable };
        if watcher.total.is_some() && !watcher.options.delete_inputs {
            let cause = "this holds the only copy of the counts of deleted inputs; \
                         give --delete-inputs to add to it, or remove it";
            return Err(Error::incompatible(cause).in_file(&watcher.output));
        }
        let leftovers = watcher.scan()?.into_iter().map(|file| file.path);
        files::delete(
            &leftovers.filter(|path| watcher.journal.has_counted(path)).collect::<Vec<_>>(),
        )?;
        Ok(watcher)
    }

    /// Whether the output of an earlier watch is being continued, or a round has been written.
    pub fn has_total(&self) -> bool {
        self.total.is_some()
    }

    /// How many inputs this watch has counted or skipped.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// Folds in the files whose writers have surely finished.
    pub fn poll(&mut self) -> Result<Vec<Notice>, MergeError> {
        let mut ready = self.scan()?;
        ready.retain(|file| {
            !self.counted.contains_key(&file.path)
                && self.unreadable.get(&file.path) != Some(&file.stamp)
                && file.is_finished(self.options.delete_inputs)
        });
        if ready.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.fold(&ready, false)?.unwrap_or_default())
    }

    /// Folds in all that is left, but for files that some process still has open for writing.
    pub fn finish(&mut self) -> Result<Vec<Notice>, MergeError> {
        loop {
            let files = self.scan()?;
            let is_current = |file: &&Candidate| self.counted.get(&file.path) == Some(&file.stamp);
            if files.iter().filter(is_current).count() < self.counted.len() {
                // A file has changed or moved since it counted. Counts cannot be taken back, but
                // this watch has deleted nothing, so all can be read again.
                (self.total, self.inputs) = (None, 0);
                self.counted.clear();
            }
            let new = files.into_iter().filter(|file| !self.counted.contains_key(&file.path));
            let (open, rest): (Vec<_>, Vec<_>) =
                new.partition(|file| file.writers() == Writers::Some);
            if let Some(mut notices) = self.fold(&rest, true)? {
                let message =
                    "a process is still writing this, so it is left in place and not counted";
                notices.extend(
                    open.iter()
                        .map(|file| Notice::new(NoticeKind::Skipped, message).in_file(&file.path)),
                );
                self.inputs += open.len();
                self.check_strict(&notices)?;
                return Ok(notices);
            }
        }
    }

    fn scan(&self) -> Result<Vec<Candidate>> {
        let ours = [&self.output, self.journal.path(), &self.lock.0];
        let excluded = self.options.excluded.iter().map(PathBuf::as_path);
        files::scan(&self.folder, excluded.chain(ours))
    }

    /// One round. Gives nothing if a file changed under it, in which case nothing has counted.
    fn fold(&mut self, files: &[Candidate], last: bool) -> Result<Option<Vec<Notice>>, MergeError> {
        let new = files.iter().map(|file| Input::file(&file.path));
        let inputs: Vec<_> = self.total.iter().cloned().chain(new).collect();
        let all = self.inputs + files.len();
        let job =
            Job { failure_mode: self.failure_mode(inputs.len(), all, last), ..Job::new(&inputs) };
        let merged = instr::merge(job, &self.options.merge)
            .map_err(|error| MergeError { inputs: error.inputs.and(Some(all)), ..error })?;
        let mut notices = merged.notices;
        let skipped = notices.iter().filter(|notice| notice.kind == NoticeKind::Skipped);
        let skipped: HashSet<_> = skipped.filter_map(|notice| notice.file.clone()).collect();
        let (bad, good): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| skipped.contains(&file.path.display().to_string()));
        if !last {
            // What cannot be read now may only be unfinished.
            self.unreadable.extend(bad.iter().map(|file| (file.path.clone(), file.stamp)));
            notices.retain(|notice| notice.kind != NoticeKind::Skipped);
            if good.is_empty() {
                return Ok(None);
            }
        }
        let total = self.encode(merged.profile.clone(), false, &mut notices)?;
        let sparse = self
            .options
            .sparse
            .then(|| self.encode(merged.profile, true, &mut Vec::new()))
            .transpose()?;
        self.check_strict(&notices)?;
        let committed = self.commit(&good, sparse.as_ref().unwrap_or(&total))?;
        let Some(renamed) = committed else { return Ok(None) };
        self.total = Some(Input::memory(&self.output, total));
        self.inputs += if last { files.len() } else { good.len() };
        if let Err(error) = files::delete(&renamed) {
            // Another round would write a journal that forgets these files.
            self.journal.freeze();
            return Err(error.into());
        }
        Ok(Some(notices))
    }

    /// The share that may be skipped refers to `all` inputs, not to those `merged` in the last round.
    fn failure_mode(&self, merged: usize, all: usize, last: bool) -> FailureMode {
        match self.options.failure_mode {
            _ if !last => FailureMode::Never,
            // Rounded up, so that exactly the allowed share passes.
            FailureMode::All { max_skipped } => FailureMode::All {
                max_skipped: (max_skipped * all as f64 / merged.max(1) as f64).next_up(),
            },
            other => other,
        }
    }

    fn encode(
        &self,
        mut profile: InstrProfile,
        sparse: bool,
        notices: &mut Vec<Notice>,
    ) -> Result<Vec<u8>> {
        if sparse {
            profile.drop_unreached();
        }
        let (writer, mut bytes) = (IndexedWriter::new(profile, &self.options.write)?, Vec::new());
        notices.extend_from_slice(writer.notices());
        writer.write(&mut bytes)?;
        Ok(bytes)
    }

    fn check_strict(&self, notices: &[Notice]) -> Result<()> {
        match notices.iter().find(|notice| self.options.strict && notice.is_loss()) {
            Some(loss) => Err(Error::incompatible(format!("--strict: {loss}"))),
            None => Ok(()),
        }
    }

    /// Writes the output, unless one of `files` has changed. Gives the files to delete then.
    fn commit(&mut self, files: &[&Candidate], output: &[u8]) -> Result<Option<Vec<PathBuf>>> {
        if !self.options.delete_inputs {
            write_durably(&self.output, output)?;
            self.counted.extend(files.iter().map(|file| (file.path.clone(), file.stamp)));
            return Ok(Some(Vec::new()));
        }
        let round = journal::new_round();
        let rename = |(index, file): (usize, &&Candidate)| {
            file.renamed(&journal::claimed_name(&round, index))
        };
        let renamed = files.iter().enumerate().map(rename).collect::<Result<Vec<_>>>()?;
        files::sync_folders(renamed.iter().map(|file| &file.path))?;
        self.journal.announce(round, output)?;
        if !renamed.iter().all(Candidate::is_untouched) {
            return Ok(None);
        }
        if let Err(error) = write_durably(&self.output, output) {
            // The new output may be in place all the same; only the journal as it is can tell.
            self.journal.freeze();
            return Err(error);
        }
        self.journal.confirm();
        Ok(Some(renamed.into_iter().map(|file| file.path).collect()))
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        // An empty file that stays behind does no harm.
        let _ = fs::remove_file(&self.lock.0);
    }
}

fn take_lock(output: &Path) -> Result<(PathBuf, File)> {
    let path = output.with_added_extension("lock");
    let file = File::create(&path).map_err(|error| Error::from(error).in_file(&path))?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => {
            Err(Error::incompatible("another watch is writing this").in_file(output))
        }
        Err(fs::TryLockError::Error(error)) => Err(Error::from(error).in_file(path)),
        // A watch that has just ended may have removed the file since it was opened.
        Ok(()) if has_left(&file, &path) => take_lock(output),
        Ok(()) => Ok((path, file)),
    }
}

fn has_left(file: &File, path: &Path) -> bool {
    let ours = file.try_clone().and_then(Handle::from_file);
    !path.exists()
        || matches!((ours, Handle::from_path(path)), (Ok(ours), Ok(there)) if ours != there)
}
