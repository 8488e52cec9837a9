//! Reads LLVM's unsymbolized profile: for each context, a list of stretches and one of branches.

use bstr::ByteSlice;

use super::hex;
use super::recorder::{Ledger, MAX_STACK_DEPTH};
use crate::profgen::code_map::{OUTSIDE, Site};
use crate::profgen::options::TraceOptions;
use crate::profgen::program::Program;
use crate::profgen::runs::{Counted, Run};
use crate::profgen::trie::ROOT;
use crate::sample::Context;
use crate::wire::text::{Lines, expected, parse_decimal};
use crate::{Error, Result};

/// What such profiles hold that a [`Ledger`] has no place for.
#[derive(Default)]
pub struct Extras {
    pub named: Vec<(Context, Vec<Counted>)>,
    pub has_contexts: bool,
}

struct Parser<'p, 'a> {
    lines: Lines<'p>,
    program: &'p Program<'a>,
    origin: u64,
}

impl Extras {
    pub fn read(
        &mut self,
        text: &[u8],
        program: &Program<'_>,
        options: &TraceOptions,
        ledger: &Ledger,
    ) -> Result<()> {
        let origin = program.origin(options.origin);
        let mut parser = Parser { lines: Lines::new(text)?, program, origin };
        self.read_lists(&mut parser, ledger).map_err(|error| error.at_line(parser.lines.number()))
    }

    fn read_lists(&mut self, parser: &mut Parser<'_, '_>, ledger: &Ledger) -> Result<()> {
        let (mut stacks, mut runs) = (ledger.stacks.cursor(), Vec::new());
        while let Some(line) = parser.lines.clone().next() {
            let Some(context) = line.trim_ascii().strip_prefix(b"[") else {
                parser.lists(ROOT, &mut runs)?;
                continue;
            };
            parser.lines.next();
            self.has_contexts = true;
            let context =
                context.strip_suffix(b"]").ok_or_else(|| expected("`[CONTEXT]`", line))?;
            // Finding the repeats in a context takes time that grows with the square of its length.
            if context.split_str(" @ ").nth(MAX_STACK_DEPTH).is_some() {
                let cause = format!("a context has more than {MAX_STACK_DEPTH} frames");
                return Err(Error::limit(cause));
            }
            if context.is_empty() || context.starts_with(b"0x") {
                let calls = context.split_str(" @ ").filter(|call| !call.is_empty());
                let calls: Vec<_> = calls.map(|call| parser.site(call)).collect::<Result<_>>()?;
                let inside = calls.rsplit(|&call| call == OUTSIDE).next().unwrap_or_default();
                parser.lists(stacks.find(inside.iter().copied()), &mut runs)?;
            } else if parser.program.uses_probes {
                return Err(Error::incompatible(
                    "a binary with pseudo probes needs contexts of addresses",
                ));
            } else {
                let (context, mut runs) = (Context::parse(context)?, Vec::new());
                parser.lists(ROOT, &mut runs)?;
                self.named.push((context, runs));
            }
        }
        ledger.add_runs(runs.into_iter());
        Ok(())
    }
}

impl<'p> Parser<'p, '_> {
    fn line(&mut self) -> Result<&'p [u8]> {
        let line = self.lines.next().map(<[u8]>::trim_ascii);
        line.ok_or_else(|| Error::truncated("the file ends within a list"))
    }

    fn site(&self, text: &[u8]) -> Result<Site> {
        let offset = hex::whole(text).ok_or_else(|| expected("a hexadecimal address", text))?;
        Ok(self.program.code.site(offset.wrapping_add(self.origin)).unwrap_or(OUTSIDE))
    }

    fn lists(&mut self, context: u32, runs: &mut Vec<Counted>) -> Result<()> {
        self.list("-", |start, end, count| match start.max(end) {
            OUTSIDE => Ok(()),
            _ if start > end => Err(Error::malformed("the range ends before it starts")),
            _ => {
                runs.push((Run { context, start, end, target: OUTSIDE }, count));
                Ok(())
            }
        })?;
        self.list("->", |end, target, count| {
            runs.push((Run { context, start: OUTSIDE, end, target }, count));
            Ok(())
        })
    }

    fn list(
        &mut self,
        separator: &str,
        mut add: impl FnMut(Site, Site, u64) -> Result<()>,
    ) -> Result<()> {
        let line = self.line()?;
        for _ in 0..parse_decimal(line).ok_or_else(|| expected("the length of a list", line))? {
            let line = self.line()?;
            let fields = line.split_once_str(":").and_then(|(pair, count)| {
                Some((pair.split_once_str(separator)?, parse_decimal(count)?))
            });
            let ((from, to), count) =
                fields.ok_or_else(|| expected(&format!("`FROM{separator}TO:COUNT`"), line))?;
            add(self.site(from)?, self.site(to)?, count)?;
        }
        Ok(())
    }
}
