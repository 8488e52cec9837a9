//! Counts samples as they are read. With a call stack, it follows the branches back in time, to
//! find the callers of each stretch of code.

use std::sync::Mutex;

use foldhash::HashMap;

use crate::binary::code::Flow;
use crate::profgen::code_map::{CodeMap, OUTSIDE, Site};
use crate::profgen::program::Program;
use crate::profgen::runs::{Counted, Run, RunTable, Seeds};
use crate::profgen::trie::{Cursor, ROOT, Trie};
use crate::wire::{Sharded, lock};
use crate::{Error, Result};

/// The most frames in a call stack. perf records 127 unless told otherwise.
pub const MAX_STACK_DEPTH: usize = 8192;
/// The most branches in a sample. Hardware records up to 64; perf synthesizes up to 1,024.
const MAX_BRANCHES: usize = 8192;
/// A thread passes on its counts when it has this many, so that they stay in its cache.
const MOST_LOCAL_RUNS: usize = 56_000;

/// The sorts of sample and of flaw that are counted.
#[derive(Clone, Copy)]
pub enum Tally {
    WithStack,
    WithoutStack,
    Branchless,
    Outside,
    Frameless,
    OtherProcess,
    /// Addresses in the code at which no instruction starts.
    OffInstruction,
    /// Call stacks that end early, at an address that no call returns to.
    BrokenStack,
    /// Call stacks without branches, whose addresses are file offsets in no named file.
    Unplaceable,
    /// Stretches between two branches that cannot have run straight through.
    Impossible,
}

#[derive(Clone, Copy, Default)]
pub struct Tallies([u64; Tally::Impossible as usize + 1]);

impl Tallies {
    pub fn add(&mut self, tally: Tally, count: u64) {
        self.0[tally as usize] = self.get(tally).saturating_add(count);
    }

    pub fn get(&self, tally: Tally) -> u64 {
        self.0[tally as usize]
    }
}

/// What the threads' recorders add to.
#[derive(Default)]
pub struct Ledger {
    pub stacks: Trie<Site>,
    pub runs: Sharded<RunTable>,
    /// The samples that have no branches.
    pub sites: Mutex<HashMap<Site, u64>>,
    pub tallies: Mutex<Tallies>,
    seeds: Seeds,
}

impl Ledger {
    pub fn add_runs(&self, runs: impl Iterator<Item = Counted>) {
        let hashed = runs.map(|counted| (counted.0.hash_with(self.seeds), counted));
        self.runs.visit(hashed, |shard, _, (run, count)| shard.add(run, count));
    }
}

fn add(total: &mut u64, count: u64) {
    *total = total.saturating_add(count);
}

/// `site` if an instruction starts there, or else [`OUTSIDE`].
#[inline(always)]
fn checked(code: &CodeMap<'_>, site: Site, tallies: &mut Tallies, count: u64) -> Site {
    match code.try_mark(site) {
        Some(mark) if mark.exists() => site,
        Some(_) => {
            tallies.add(Tally::OffInstruction, count);
            OUTSIDE
        }
        None => OUTSIDE,
    }
}

/// One thread's counts. A sample is given piece by piece, and ended by [`Self::commit`].
pub struct Recorder<'r, 'a> {
    pub program: &'r Program<'a>,
    code: &'r CodeMap<'a>,
    code_length: Site,
    ledger: &'r Ledger,
    ignores_stacks: bool,
    /// The sample's frames, innermost first: an instruction, then return addresses.
    pub frames: Vec<Site>,
    /// The sample's branches, newest first.
    branches: Vec<(Site, Site)>,
    has_branch_records: bool,
    /// The callers at the point that unwinding has reached, each with its stack's number.
    callers: Vec<(Site, u32)>,
    stacks: Cursor<'r, Site>,
    runs: RunTable,
    sites: HashMap<Site, u64>,
    pub tallies: Tallies,
}

impl<'r, 'a> Recorder<'r, 'a> {
    pub fn new(program: &'r Program<'a>, ledger: &'r Ledger, ignores_stacks: bool) -> Self {
        Self {
            program,
            code: &program.code,
            code_length: program.code.length(),
            ledger,
            ignores_stacks,
            frames: Vec::new(),
            branches: Vec::new(),
            has_branch_records: false,
            callers: Vec::new(),
            stacks: ledger.stacks.cursor(),
            runs: RunTable::default(),
            sites: HashMap::default(),
            tallies: Tallies::default(),
        }
    }

    #[inline]
    pub fn push_frame(&mut self, site: Site) {
        self.frames.push(checked(self.code, site, &mut self.tallies, 1));
    }

    /// Whether instructions start at the sites is checked later, for most traces once per run.
    #[inline(always)]
    pub fn push_branch(&mut self, source: Site, target: Site) {
        self.has_branch_records = true;
        if source.min(target) < self.code_length {
            self.branches.push((source, target));
        }
    }

    /// The target of the newest branch that touches the binary.
    pub fn newest_target(&self) -> Option<Site> {
        let is_code = |site| self.code.mark(site).exists();
        self.branches.iter().find(|it| is_code(it.0) || is_code(it.1)).map(|branch| branch.1)
    }

    /// Counts the sample `count` times. Without branches, only its innermost frame counts.
    pub fn commit(&mut self, count: u64) -> Result<()> {
        if self.frames.len() > MAX_STACK_DEPTH || self.branches.len() > MAX_BRANCHES {
            return Err(Error::limit(format!(
                "a sample has more than {MAX_STACK_DEPTH} frames or {MAX_BRANCHES} branches"
            )));
        }
        let tally = self.record(count)?;
        self.tallies.add(tally, count);
        self.frames.clear();
        self.branches.clear();
        self.has_branch_records = false;
        if self.runs.len() >= MOST_LOCAL_RUNS {
            self.pass_on_runs();
        }
        Ok(())
    }

    fn record(&mut self, count: u64) -> Result<Tally> {
        let leaf = self.frames.first().copied().unwrap_or(OUTSIDE);
        if count == 0 || (!self.has_branch_records && leaf == OUTSIDE) {
            return Ok(Tally::Outside);
        }
        if !self.has_branch_records {
            add(self.sites.entry(leaf).or_default(), count);
            return Ok(Tally::Branchless);
        }
        if self.newest_target().is_none() {
            self.check_branches(count);
            return Ok(Tally::Outside);
        }
        if leaf != OUTSIDE && self.program.is_frameless(leaf)? {
            return Ok(Tally::Frameless);
        }
        if self.frames.is_empty() || self.ignores_stacks {
            self.count_flat(count);
            return Ok(Tally::WithoutStack);
        }
        self.check_branches(count);
        self.load_callers(count);
        self.unwind(count);
        Ok(Tally::WithStack)
    }

    fn check_branches(&mut self, count: u64) {
        for (source, target) in &mut self.branches {
            *source = checked(self.code, *source, &mut self.tallies, count);
            *target = checked(self.code, *target, &mut self.tallies, count);
        }
        self.branches.retain(|&(source, target)| source.min(target) != OUTSIDE);
    }

    /// Runs without a call stack are checked here, once each.
    fn pass_on_runs(&mut self) {
        let (code, tallies) = (self.code, &mut self.tallies);
        self.ledger.add_runs(self.runs.drain().filter_map(|(mut run, count)| {
            if run.context == ROOT {
                run.end = checked(code, run.end, tallies, count);
                run.target = checked(code, run.target, tallies, count);
                if run.end == OUTSIDE || !code.mark(run.start).exists() {
                    run.start = OUTSIDE;
                } else if !code.falls_through(run.start, run.end) {
                    tallies.add(Tally::Impossible, count);
                    run.start = OUTSIDE;
                }
            }
            (run.start.min(run.target) != OUTSIDE).then_some((run, count))
        }));
    }

    fn count_flat(&mut self, count: u64) {
        let inside = |site| if site < self.code_length { site } else { OUTSIDE };
        let mut start = OUTSIDE;
        for &(source, target) in self.branches.iter().rev() {
            let (end, target) = (inside(source), inside(target));
            self.runs.add(Run { context: ROOT, start, end, target }, count);
            start = target;
        }
    }

    fn load_callers(&mut self, count: u64) {
        let mut depth = 1;
        for index in 1..self.frames.len() {
            let call = match self.frames[index] {
                OUTSIDE if self.frames[depth - 1] == OUTSIDE => continue,
                OUTSIDE => Some(OUTSIDE),
                site => self.code.call_before(site),
            };
            let Some(call) = call else {
                self.tallies.add(Tally::BrokenStack, count);
                break;
            };
            self.frames[depth] = call;
            depth += 1;
        }
        // Samples that follow each other share most of their callers.
        let calls = self.frames[1..depth].iter().rev();
        let shared = calls.zip(&self.callers).take_while(|(call, known)| **call == known.0).count();
        self.callers.truncate(shared);
        (1..depth - shared).rev().for_each(|index| self.push_caller(self.frames[index]));
    }

    /// A context starts anew below other code, since the compiler cannot see through that.
    #[inline]
    fn push_caller(&mut self, call: Site) {
        let stack = if call == OUTSIDE { ROOT } else { self.stacks.child(self.stack(), call) };
        self.callers.push((call, stack));
    }

    #[inline]
    fn stack(&self) -> u32 {
        self.callers.last().map_or(ROOT, |caller| caller.1)
    }

    fn unwind(&mut self, count: u64) {
        // After a gap in the records, nothing is known of the callers.
        let mut lost = false;
        for index in 0..self.branches.len() {
            let (end, target) = self.branches[index];
            if lost {
                self.callers.clear();
            } else {
                self.undo_branch(end, target);
            }
            let start = match self.branches.get(index + 1) {
                Some(&(_, start))
                    if start.max(end) != OUTSIDE && self.code.falls_through(start, end) =>
                {
                    start
                }
                Some(&(_, start)) => {
                    lost |= start.min(end) != OUTSIDE;
                    if start.max(end) != OUTSIDE {
                        self.tallies.add(Tally::Impossible, count);
                    }
                    OUTSIDE
                }
                None => OUTSIDE,
            };
            let context = if end == OUTSIDE { ROOT } else { self.stack() };
            self.runs.add(Run { context, start, end, target }, count);
        }
    }

    /// Makes the callers what they were before a branch.
    #[inline]
    fn undo_branch(&mut self, source: Site, target: Site) {
        let mark = self.code.mark(source);
        if source == OUTSIDE || mark.is(Flow::Return) {
            match self.code.call_before(target) {
                Some(call) => return self.push_caller(call),
                None if source != OUTSIDE => return self.push_caller(OUTSIDE),
                None => {}
            }
        } else if !mark.is(Flow::Call) {
            return;
        }
        // A stack that was taken in a prologue lacks the caller already.
        self.callers.pop_if(|caller| caller.0 == source);
    }

    pub fn finish(mut self) {
        self.pass_on_runs();
        let mut sites = lock(&self.ledger.sites);
        self.sites.into_iter().for_each(|(site, count)| add(sites.entry(site).or_default(), count));
        let mut tallies = lock(&self.ledger.tallies);
        tallies.0.iter_mut().zip(self.tallies.0).for_each(|(total, count)| add(total, count));
    }
}
