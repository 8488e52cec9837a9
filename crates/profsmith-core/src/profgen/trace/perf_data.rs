//! The samples in `perf.data`, each with the load of its own process at its own time.
//!
//! perf writes what each CPU recorded in turn, so a sample can come before its mapping. Once it has
//! gone round the CPUs again, nothing older can follow; samples wait until then.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::mappings::{Load, Mapping, Matcher};
use super::perf_file::{Event, Events, PerfFile, Record, kind};
use super::recorder::{Recorder, Tally};
use crate::profgen::code_map::OUTSIDE;
use crate::wire::Reader;
use crate::{Error, Result};

const BATCH_WORDS: usize = 32 << 10;
/// A file that never marks a round is given one after this many batches.
const BATCHES_PER_UNMARKED_ROUND: usize = 64;
/// The process that the kernel's mappings belong to.
const EVERY_PROCESS: i32 = -1;
/// Call stacks hold values from here on to mark where the kernel's and the user's frames start.
const FIRST_STACK_MARKER: u64 = -4095i64 as u64;

/// The bits of `sample_type`.
mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDRESS: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALL_STACK: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCHES: u64 = 1 << 11;
    pub const IDENTIFIER: u64 = 1 << 16;
}

impl Event {
    fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    /// The size of those of some one-word fields that are recorded.
    fn size_of(&self, fields: u64) -> u64 {
        8 * u64::from((self.sample_type & fields).count_ones())
    }
}

impl Events {
    /// The event that a record belongs to. All events put their id in one place.
    fn of(&self, record: &Record<'_>) -> Result<Event> {
        use field::{ADDRESS, CPU, ID, IDENTIFIER, IP, STREAM_ID, TID, TIME};
        let first = *self.list.first().ok_or_else(|| Error::malformed("no event is described"))?;
        let is_sample = record.kind == kind::SAMPLE;
        if self.list.len() == 1
            || !first.has(ID | IDENTIFIER)
            || !(is_sample || first.identifies_all)
        {
            return Ok(first);
        }
        let id = match (is_sample, first.has(IDENTIFIER)) {
            (true, true) => word_at(record.body, 0),
            (true, false) => word_at(record.body, first.size_of(IP | TID | TIME | ADDRESS)),
            (false, true) => word_before_end(record.body, 0),
            (false, false) => word_before_end(record.body, first.size_of(STREAM_ID | CPU)),
        };
        Ok(self.by_id.get(&id?).map_or(first, |&index| self.list[index]))
    }
}

fn word_at(mut body: Reader<'_>, offset: u64) -> Result<u64> {
    body.bytes(offset, "a record's fields")?;
    body.u64("a record's fields")
}

fn word_before_end(body: Reader<'_>, after: u64) -> Result<u64> {
    word_at(body, (body.rest().len() as u64).saturating_sub(after + 8))
}

struct Sample {
    pid: i32,
    time: u64,
    frames: usize,
    branches: usize,
    load: Option<Load>,
}

#[derive(Default)]
pub struct Batch {
    samples: Vec<Sample>,
    /// Each sample's frames, then the source and target of each of its branches.
    words: Vec<u64>,
    of_other_processes: u64,
}

impl Batch {
    pub fn record(&self, recorder: &mut Recorder<'_, '_>) -> Result<()> {
        recorder.tallies.add(Tally::OtherProcess, self.of_other_processes);
        let mut words = self.words.as_slice();
        for sample in &self.samples {
            let (frames, rest) = words.split_at(sample.frames);
            let (branches, rest) = rest.split_at(2 * sample.branches);
            words = rest;
            let site = |address| sample.load.map_or(OUTSIDE, |load| load.site(address));
            frames.iter().for_each(|&frame| recorder.push_frame(site(frame)));
            for &[source, target] in branches.as_chunks().0 {
                recorder.push_branch(site(source), site(target));
            }
            recorder.commit(1)?;
        }
        Ok(())
    }

    fn push(
        &mut self,
        event: Event,
        mut body: Reader<'_>,
        only: Option<i32>,
        now: u64,
    ) -> Result<u64> {
        use field::*;
        const WHAT: &str = "a sample";
        body.bytes(event.size_of(IDENTIFIER), WHAT)?;
        let address = event.has(IP).then(|| body.u64(WHAT)).transpose()?;
        let pid = match event.has(TID) {
            true => body.section(8, WHAT)?.u32(WHAT)? as i32,
            false => EVERY_PROCESS,
        };
        let time = if event.has(TIME) { body.u64(WHAT)? } else { now };
        if only.is_some_and(|only| only != pid) {
            self.of_other_processes += 1;
            return Ok(time);
        }
        body.bytes(event.size_of(ADDRESS | ID | STREAM_ID | CPU | PERIOD), WHAT)?;
        if event.has(READ) {
            skip_counters(&mut body, event.read_format)?;
        }
        let start = self.words.len();
        if event.has(CALL_STACK) {
            let depth = body.u64("a call stack")?;
            let frames = body.words(depth, "a call stack")?;
            self.words.extend(frames.filter(|&frame| frame < FIRST_STACK_MARKER));
        }
        if event.has(RAW) {
            let size = body.u32(WHAT)?;
            body.bytes(size.into(), WHAT)?;
        }
        let mut frames = self.words.len() - start;
        let branches = self.push_branches(event, body)?;
        if let Some(address) = address.filter(|_| branches == 0) {
            self.words.truncate(start);
            self.words.push(address);
            frames = 1;
        }
        self.samples.push(Sample { pid, time, frames, branches, load: None });
        Ok(time)
    }

    fn push_branches(&mut self, event: Event, mut body: Reader<'_>) -> Result<usize> {
        const WHAT: &str = "the branch records";
        // `--call-graph lbr` fills the records with open calls rather than with recent branches.
        const IS_CALL_STACK: u64 = 1 << 11;
        const HAS_INDEX: u64 = 1 << 17;
        if !event.has(field::BRANCHES) || event.branch_type & IS_CALL_STACK != 0 {
            return Ok(0);
        }
        let count = body.u64(WHAT)?;
        if event.branch_type & HAS_INDEX != 0 {
            body.u64(WHAT)?;
        }
        let count = body.fitting(count, 24, WHAT)?;
        let mut words = body.words(3 * count as u64, WHAT)?;
        while let (Some(source), Some(target), _flags) = (words.next(), words.next(), words.next())
        {
            self.words.extend([source, target]);
        }
        Ok(count)
    }
}

fn skip_counters(body: &mut Reader<'_>, format: u64) -> Result<()> {
    const WHAT: &str = "a sample's counters";
    const TIMES: u64 = 0b11;
    const GROUP: u64 = 1 << 3;
    const ID_AND_LOST: u64 = 0b1_0100;
    let counters = if format & GROUP != 0 { body.u64(WHAT)? } else { 1 };
    body.items((format & TIMES).count_ones().into(), 8, WHAT)?;
    body.items(counters, 8 * (1 + (format & ID_AND_LOST).count_ones() as usize), WHAT).map(drop)
}

/// What happens to the binary's place in a process.
#[derive(Clone, Copy)]
enum Change {
    Mapped(Load),
    Forked { parent: i32 },
    Replaced,
}

pub struct Batcher<'b, 'm, 'a> {
    file: PerfFile<'b>,
    matcher: &'b mut Matcher<'m, 'a>,
    /// For each process that ever had the binary, when that changed and to what.
    histories: HashMap<i32, Vec<(u64, Option<Load>)>>,
    /// The time and process of each change that is not in the histories yet.
    changes: Vec<(u64, i32, Change)>,
    ready: VecDeque<Batch>,
    last_round: Vec<Batch>,
    round: Vec<Batch>,
    /// The latest time so far.
    latest: u64,
    /// The latest time up to the end of the last round. Nothing older can follow this one.
    settled: u64,
    /// Stands in for the time where none is recorded.
    records: u64,
    marks_rounds: bool,
    is_finished: bool,
}

impl<'b, 'm, 'a> Batcher<'b, 'm, 'a> {
    pub fn new(file: PerfFile<'b>, matcher: &'b mut Matcher<'m, 'a>) -> Self {
        Self {
            file,
            matcher,
            histories: HashMap::default(),
            changes: Vec::new(),
            ready: VecDeque::new(),
            last_round: Vec::new(),
            round: Vec::new(),
            latest: 0,
            settled: 0,
            records: 0,
            marks_rounds: false,
            is_finished: false,
        }
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        while self.ready.is_empty() && !self.is_finished {
            self.is_finished = !self.file.advance_record()?;
            if self.is_finished {
                self.last_round.append(&mut self.round);
                self.settled = u64::MAX;
            }
            if self.is_finished || self.take_record().map_err(|error| self.file.locate(error))? {
                self.finish_round();
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Tells whether the record ends a round.
    fn take_record(&mut self) -> Result<bool> {
        const IS_EXEC: u16 = 1 << 13;
        let record = self.file.record()?;
        self.records += 1;
        let mut body = record.body;
        let (pid, change) = match record.kind {
            kind::FINISHED_ROUND => {
                self.marks_rounds = true;
                return Ok(true);
            }
            kind::SAMPLE => {
                if self.round.last().is_none_or(|batch| batch.words.len() >= BATCH_WORDS) {
                    self.round.push(Batch {
                        words: Vec::with_capacity(BATCH_WORDS + 512),
                        ..Batch::default()
                    });
                }
                let (event, last) = (self.file.events.of(&record)?, self.round.len() - 1);
                let time =
                    self.round[last].push(event, body, self.matcher.options.pid, self.records)?;
                self.latest = self.latest.max(time);
                return Ok(!self.marks_rounds && last >= BATCHES_PER_UNMARKED_ROUND);
            }
            kind::MMAP | kind::MMAP2 => {
                let mapping = read_mapping(&record, &self.file.build_ids)?;
                // The chosen process may inherit the mapping of another.
                let Some(load) = self.matcher.load(&mapping, None) else { return Ok(false) };
                (mapping.pid, Change::Mapped(load))
            }
            kind::COMM if record.misc & IS_EXEC != 0 => {
                (body.u32("a process")? as i32, Change::Replaced)
            }
            // perf marks the forks that it makes up for processes that were already running.
            kind::FORK if record.misc & IS_EXEC == 0 => {
                match (body.u32("a process")? as i32, body.u32("its parent")? as i32) {
                    (pid, parent) if pid != parent => (pid, Change::Forked { parent }),
                    _ => return Ok(false),
                }
            }
            _ => return Ok(false),
        };
        let event = self.file.events.of(&record)?;
        let time = match (event.has(field::TIME), event.identifies_all) {
            (true, true) => {
                use field::{CPU, ID, IDENTIFIER, STREAM_ID};
                word_before_end(record.body, event.size_of(ID | STREAM_ID | CPU | IDENTIFIER))?
            }
            (true, false) => self.latest,
            (false, _) => self.records,
        };
        self.latest = self.latest.max(time);
        self.changes.push((time, pid, change));
        Ok(false)
    }

    fn finish_round(&mut self) {
        let mut changes = std::mem::take(&mut self.changes);
        changes.sort_by_key(|change| change.0);
        let due = changes.partition_point(|change| change.0 <= self.settled);
        changes.drain(..due).for_each(|(time, pid, change)| self.apply(time, pid, change));
        self.changes = changes;
        for mut batch in std::mem::replace(&mut self.last_round, std::mem::take(&mut self.round)) {
            for sample in &mut batch.samples {
                let load = |pid| self.load_at(pid, sample.time);
                sample.load = load(sample.pid).or_else(|| load(EVERY_PROCESS));
            }
            self.ready.push_back(batch);
        }
        self.settled = self.latest;
    }

    fn apply(&mut self, time: u64, pid: i32, change: Change) {
        let load = match change {
            Change::Mapped(load) => Some(load),
            Change::Forked { parent } if parent != EVERY_PROCESS => self.load_at(parent, time),
            Change::Forked { .. } | Change::Replaced => None,
        };
        if load.is_some() || self.histories.contains_key(&pid) {
            let history = self.histories.entry(pid).or_default();
            history.push((history.last().map_or(time, |last| last.0.max(time)), load));
        }
    }

    fn load_at(&self, pid: i32, time: u64) -> Option<Load> {
        let history = self.histories.get(&pid)?;
        history[..history.partition_point(|change| change.0 <= time)].last()?.1
    }
}

fn read_mapping<'r>(
    record: &Record<'r>,
    build_ids: &'r HashMap<Vec<u8>, Vec<u8>>,
) -> Result<Mapping<'r>> {
    const WHAT: &str = "an mmap event";
    const IS_DATA: u16 = 1 << 13;
    const HAS_BUILD_ID: u16 = 1 << 14;
    let mut body = record.body;
    let pid = body.section(8, WHAT)?.u32(WHAT)? as i32;
    let (address, size, file_offset) = (body.u64(WHAT)?, body.u64(WHAT)?, body.u64(WHAT)?);
    let mut build_id = None;
    if record.kind == kind::MMAP2 {
        let file = body.bytes(32, WHAT)?;
        if record.misc & HAS_BUILD_ID != 0 && file[0] > 0 {
            build_id = Some(&file[4..4 + usize::from(file[0].min(20))]);
        }
    }
    let path = body.c_string("a path")?;
    // The table has the kernel without the name of the symbol that places it.
    let listed = if path.starts_with(b"[") {
        path.split_inclusive(|&it| it == b']').next()
    } else {
        Some(path)
    };
    let build_id = build_id.or_else(|| build_ids.get(listed?).map(Vec::as_slice));
    let executable = record.misc & IS_DATA == 0;
    Ok(Mapping { pid, address, size, file_offset, executable, build_id, path })
}
