//! Whether traces are of the binary, and how well they fit its code.

use rayon::prelude::*;

use super::mappings::Matcher;
use super::recorder::{Tallies, Tally};
use crate::binary::code::Flow;
use crate::profgen::code_map::{CodeMap, OUTSIDE};
use crate::profgen::report::{Report, share};
use crate::profgen::runs::Counted;
use crate::{Error, Notice, NoticeKind, Result};

/// Fails if the trace that turned the tallies `before` into those of `now` gave nothing.
pub fn judge(before: &Tallies, now: &Tallies, matcher: &Matcher<'_, '_>) -> Result<Option<Notice>> {
    let gained = |tallies: &[Tally]| tallies.iter().any(|&it| now.get(it) > before.get(it));
    let (binary, others) = (matcher.program.binary.path().display(), matcher.describe_others());
    let has_branches = gained(&[Tally::WithStack, Tally::WithoutStack, Tally::Frameless]);
    let touched = has_branches || gained(&[Tally::Branchless]);
    let cause = if gained(&[Tally::Unplaceable]) && !has_branches {
        "its call stacks hold offsets into unnamed files; give perf.data itself, \
         or run `perf script` with --hide-call-graph or with the field `dso`"
            .to_owned()
    } else if !touched && !gained(&[Tally::Outside, Tally::OtherProcess]) {
        format!("the trace has no samples, and {others}")
    } else if !matcher.matched && (!touched || matcher.program.is_kernel) {
        format!("the trace never touches {binary}: {others}")
    } else if !touched {
        format!("the trace never touches {binary}, though that is mapped: {others}")
    } else {
        let message = format!(
            "no mmap event matches {binary}, so it is taken to run at its linked address; {others}"
        );
        return Ok((!matcher.matched).then(|| Notice::new(NoticeKind::Advice, message)));
    };
    Err(Error::incompatible(cause))
}

/// Reports what does not agree with the instructions, and tells whether that is little enough
/// for interrupts and skid to explain.
pub fn check(code: &CodeMap<'_>, runs: &[Counted], tallies: &Tallies, report: &mut Report) -> bool {
    let is_misfit =
        |(run, _): &&Counted| run.target != OUTSIDE && code.mark(run.end).is(Flow::Next);
    let mut misfits: Vec<_> = runs.par_iter().filter(is_misfit).copied().collect();
    let off = tallies.get(Tally::OffInstruction);
    let sum = |runs: &[Counted]| runs.iter().map(|it| it.1).fold(off, u64::saturating_add);
    let (bad, all) = (sum(&misfits), sum(runs).saturating_add(report.usage.branchless));
    let fits = bad <= all / 50;

    let mut warn = |message| report.notices.push(Notice::new(NoticeKind::Dropped, message));
    if !fits {
        let share = share(bad, all);
        warn(format!(
            "{share} of the trace does not fit the binary's code; is it of another build?"
        ));
    }
    let broken = tallies.get(Tally::BrokenStack);
    if broken > 0 {
        let share = share(broken, tallies.get(Tally::WithStack));
        warn(format!(
            "{broken} call stacks ({share}) are cut at an address that follows no call; \
             build with -fno-omit-frame-pointer"
        ));
    }
    let impossible = tallies.get(Tally::Impossible);
    if impossible > all / 100 {
        let share = share(impossible, all);
        warn(format!(
            "{share} of the stretches between two branches run backwards or past a jump, \
             and are left out"
        ));
    }
    misfits.sort_unstable_by_key(|(run, _)| run.end);
    misfits.dedup_by_key(|(run, _)| run.end);
    report.details.extend(misfits.iter().map(|(run, _)| {
        let address = code.address(run.end);
        let message = format!("a branch is recorded at {address:#x}, where there is none");
        Notice::new(NoticeKind::Advice, message)
    }));
    fits
}
