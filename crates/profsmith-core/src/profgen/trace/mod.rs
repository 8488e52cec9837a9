//! Reads traces into [`Counts`]. One thread reads and cuts the input; all of them count.

mod accesses;
mod addresses;
mod chunks;
mod fit;
mod hex;
mod mappings;
mod perf_data;
mod perf_file;
mod recorder;
mod script;
mod unsymbolized;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{self, TrySendError};

pub(super) use self::accesses::Access;
use self::chunks::Chunker;
use self::mappings::Matcher;
use self::perf_data::Batcher;
use self::perf_file::{MAGICS, PerfFile};
use self::recorder::{Ledger, Recorder, Tallies, Tally};
use super::code_map::Site;
use super::options::TraceOptions;
use super::program::Program;
use super::report::{Report, Usage};
use super::runs::{self, Counted};
use super::trie::Paths;
use crate::input::{Buffer, Input, decompressor};
use crate::output::BUFFER_SIZE;
use crate::sample::Context;
use crate::wire::{lock, text};
use crate::{Error, Notice, NoticeKind, Result};

/// What a trace is expected to be. Each may be compressed with gzip or zstd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceKind {
    /// The text of `perf script`, or `perf.data`.
    Any,
    /// What `perf record` writes.
    PerfData,
    /// An unsymbolized profile.
    Unsymbolized,
    /// The dump of `perf report -D` for memory events, which adds vtables to a flat profile of lines.
    DataAccesses,
}

/// How often each stretch of code ran and each branch was taken, under which callers.
pub struct Counts {
    /// Sorted. Their contexts are numbers in `stacks`.
    pub(super) runs: Vec<Counted>,
    pub(super) stacks: Paths<Site>,
    /// The runs that came with a context of names.
    pub(super) named: Vec<(Context, Vec<Counted>)>,
    pub(super) vtables: Vec<Access>,
    pub(super) context_sensitive: bool,
    /// Whether the traces agree with the instructions of the binary.
    pub(super) fits: bool,
    pub(super) report: Report,
}

/// Adds up the traces of one program.
pub struct TraceReader<'r, 'a> {
    program: &'r Program<'a>,
    options: &'r TraceOptions,
    ledger: Ledger,
    unsymbolized: unsymbolized::Extras,
    vtables: Vec<Access>,
    report: Report,
    /// Why each trace that gave nothing did so.
    misses: Vec<Error>,
    traces: usize,
}

impl<'r, 'a> TraceReader<'r, 'a> {
    /// A reader that has read nothing.
    pub fn new(program: &'r Program<'a>, options: &'r TraceOptions) -> Self {
        let (ledger, unsymbolized, vtables, report, misses) = Default::default();
        Self { program, options, ledger, unsymbolized, vtables, report, misses, traces: 0 }
    }

    /// Streams a file, a pipe, or for `-` standard input.
    pub fn read_path(&mut self, path: &Path, kind: TraceKind) -> Result<()> {
        if path.as_os_str() == "-" {
            return self.read(path, &mut io::stdin().lock(), kind);
        }
        let mut file = File::open(path).map_err(|error| Error::from(error).in_file(path))?;
        self.read_source(path, &mut file, kind, path.is_file())
    }

    /// Streams a trace that messages call `label`. After an error, the counts are incomplete.
    pub fn read(&mut self, label: &Path, source: &mut dyn Read, kind: TraceKind) -> Result<()> {
        self.read_source(label, source, kind, false)
    }

    fn read_source(
        &mut self,
        path: &Path,
        source: &mut dyn Read,
        kind: TraceKind,
        is_file: bool,
    ) -> Result<()> {
        let before = self.tallies();
        let mut matcher = Matcher::new(self.program, self.options);
        let read = match kind {
            TraceKind::Unsymbolized => self.read_unsymbolized(path, source),
            _ => self.stream(source, kind, is_file.then_some(path), &mut matcher),
        };
        read.map_err(|error| error.in_file(path))?;
        self.traces += usize::from(kind != TraceKind::DataAccesses);
        self.report.mappings.append(&mut matcher.listed);
        if matches!(kind, TraceKind::Any | TraceKind::PerfData) {
            match fit::judge(&before, &self.tallies(), &matcher) {
                Ok(notice) => self.report.notices.extend(notice.map(|it| it.in_file(path))),
                Err(miss) => self.misses.push(miss.in_file(path)),
            }
        }
        Ok(())
    }

    /// This kind is held whole, so it is expanded within the limits of every other such input.
    fn read_unsymbolized(&mut self, path: &Path, source: &mut dyn Read) -> Result<()> {
        let (mut stored, mut buffer) = (Vec::new(), Buffer::default());
        source.read_to_end(&mut stored)?;
        let input = Input::memory(path, stored);
        self.unsymbolized.read(input.read(&mut buffer)?, self.program, self.options, &self.ledger)
    }

    fn stream(
        &mut self,
        source: &mut dyn Read,
        kind: TraceKind,
        file: Option<&Path>,
        matcher: &mut Matcher<'_, '_>,
    ) -> Result<()> {
        let stored_head = head(source)?;
        let mut stored = stored_head.as_slice().chain(source);
        let mut decoder = decompressor(&stored_head, &mut stored)?;
        if let Some(decoder) = &mut decoder {
            let head = head(decoder)?;
            return self.read_plain(&head, decoder, kind, None, matcher);
        }
        drop(decoder);
        self.read_plain(&stored_head, stored.into_inner().1, kind, file, matcher)
    }

    fn read_plain(
        &mut self,
        head: &[u8],
        rest: &mut dyn Read,
        kind: TraceKind,
        file: Option<&Path>,
        matcher: &mut Matcher<'_, '_>,
    ) -> Result<()> {
        if kind == TraceKind::DataAccesses {
            self.vtables.extend(accesses::read(&mut BufReader::new(head.chain(rest)), matcher)?);
            Ok(())
        } else if MAGICS.contains(&head) {
            let whole = file.map(|path| Input::file(path).map()).transpose()?;
            let mut source = BufReader::with_capacity(BUFFER_SIZE, head.chain(rest));
            let mut batcher = Batcher::new(PerfFile::open(&mut source, whole.as_deref())?, matcher);
            self.distribute(|| batcher.next(), |batch, recorder| batch.record(recorder))
        } else if kind == TraceKind::PerfData {
            Err(text::expected("perf.data, which starts with \"PERFILE2\"", head))
        } else {
            self.read_script(&mut text::without_bom(head)?.chain(rest), matcher)
        }
    }

    fn read_script(&self, source: &mut dyn Read, matcher: &mut Matcher<'_, '_>) -> Result<()> {
        let (names, before) = (matcher.names().to_vec(), self.tallies());
        let mut chunker = Chunker::new(source, matcher);
        let open_stack = Mutex::new(None);
        self.distribute(
            || chunker.next(),
            |chunk, recorder| {
                let line = script::read(chunk, &names, recorder)?;
                if chunk.is_last {
                    *lock(&open_stack) = line;
                }
                Ok(())
            },
        )?;
        let has_stacks = self.tallies().get(Tally::WithStack) > before.get(Tally::WithStack);
        match *lock(&open_stack) {
            Some(line) if has_stacks => {
                Err(Error::truncated("the last call stack has no branches after it").at_line(line))
            }
            _ => Ok(()),
        }
    }

    /// Hands each part that `next` reads to a thread that is free, or else works on it itself.
    /// Of several errors, the result is the first in the input.
    fn distribute<T: Send>(
        &self,
        mut next: impl FnMut() -> Result<Option<T>>,
        work: impl Fn(&T, &mut Recorder<'_, '_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let helpers = rayon::current_num_threads() - 1;
        let (sender, receiver) = mpsc::sync_channel(if helpers == 0 { 0 } else { 16 + helpers });
        let (receiver, errors) = (Mutex::new(receiver), Mutex::new(Vec::new()));
        let recorder = || Recorder::new(self.program, &self.ledger, self.options.ignore_stacks);
        let run = |(number, part): (usize, T), recorder: &mut Recorder<'_, '_>| {
            if let Err(error) = work(&part, recorder) {
                lock(&errors).push((number, error));
            }
        };
        let drain = |mut recorder: Recorder<'_, '_>| {
            let parts = std::iter::from_fn(|| lock(&receiver).recv().ok());
            parts.for_each(|part| run(part, &mut recorder));
            recorder.finish();
        };
        rayon::in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| drain(recorder())));
            let mut own = recorder();
            for number in (0..).take_while(|_| lock(&errors).is_empty()) {
                match next().map(|part| part.map(|part| sender.try_send((number, part)))) {
                    Ok(Some(Ok(()))) => {}
                    Ok(Some(Err(TrySendError::Full(part) | TrySendError::Disconnected(part)))) => {
                        run(part, &mut own);
                    }
                    Ok(None) => break,
                    Err(error) => lock(&errors).push((number, error)),
                }
            }
            drop(sender);
            drain(own);
        });
        let first = lock(&errors).drain(..).min_by_key(|&(number, _)| number);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }

    fn tallies(&self) -> Tallies {
        *lock(&self.ledger.tallies)
    }

    /// The sum of the traces. It fails if none touches the binary.
    pub fn finish(self) -> Result<Counts> {
        let (tallies, mut report) = (self.tallies(), self.report);
        let mut misses = self.misses;
        if misses.len() == self.traces && !misses.is_empty() {
            return Err(misses.swap_remove(0));
        }
        report.notices.extend(misses.iter().map(|miss| Notice::new(NoticeKind::Skipped, miss)));
        let with_branches =
            tallies.get(Tally::WithStack).saturating_add(tallies.get(Tally::WithoutStack));
        report.usage = Usage {
            used: with_branches,
            outside: tallies.get(Tally::Outside),
            frameless: tallies.get(Tally::Frameless),
            branchless: tallies.get(Tally::Branchless),
            other_process: tallies.get(Tally::OtherProcess),
        };
        let shards = self.ledger.runs.into_shards();
        let mut runs = Vec::with_capacity(shards.iter().map(|shard| shard.len()).sum());
        shards.into_iter().for_each(|mut shard| runs.extend(shard.drain()));
        let fits = fit::check(&self.program.code, &runs, &tallies, &mut report);
        if runs.is_empty() && self.unsymbolized.named.is_empty() && report.usage.branchless > 0 {
            runs = addresses::estimate_runs(self.program, &lock(&self.ledger.sites))?;
            report.usage.used = std::mem::take(&mut report.usage.branchless);
            let message = "the recording has no branch records (`perf record -b`), so the profile is flat, \
                           estimated from sampled addresses, and has no call targets";
            report.notices.push(Notice::new(NoticeKind::Advice, message));
        }
        runs::consolidate(&mut runs);
        Ok(Counts {
            runs,
            stacks: self.ledger.stacks.finish(),
            context_sensitive: tallies.get(Tally::WithStack) > 0 || self.unsymbolized.has_contexts,
            named: self.unsymbolized.named,
            vtables: self.vtables,
            fits,
            report,
        })
    }
}

/// The first 8 bytes, which tell what an input is.
fn head(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    source.take(8).read_to_end(&mut head).map(|_| head)
}
