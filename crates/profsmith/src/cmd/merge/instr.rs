//! `merge` for instrumentation profiles.

use std::mem::ManuallyDrop;

use anyhow::Result;
use profsmith_core::Notice;
use profsmith_core::instr::{self, IndexedWriter, MergeOptions, TextWriter, WriteOptions};

use super::Context;
use crate::cmd::raw_options::RawOptions;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::INSTR)]
pub struct Args {
    /// Leave out the functions that never ran
    #[arg(long)]
    pub sparse: bool,
    /// Keep the names of vtables
    #[arg(long)]
    keep_vtable_symbols: bool,
    /// Write indexed version 11, which LLVM 18 reads
    #[arg(long, conflicts_with = "target_llvm")]
    write_prev_version: bool,
    /// How many temporal traces to keep
    #[arg(long, value_name = "N", default_value_t = MergeOptions::default().max_traces)]
    temporal_profile_trace_reservoir_size: usize,
    /// How many functions to keep of each temporal trace
    #[arg(long, value_name = "N")]
    temporal_profile_max_trace_length: Option<usize>,
    #[command(flatten)]
    raw: RawOptions,
    #[command(flatten)]
    supplement: super::supplement::Args,
}

pub fn options(
    args: &super::Args,
    notices: &mut Vec<Notice>,
) -> Result<(MergeOptions, WriteOptions)> {
    let own = &args.instr;
    let write_options = WriteOptions {
        target: args.target_llvm,
        previous_version: own.write_prev_version,
        heap: args.memprof.write_options(),
    };
    let options = MergeOptions {
        keep_vtable_names: own.keep_vtable_symbols,
        max_traces: own.temporal_profile_trace_reservoir_size,
        max_trace_length: own.temporal_profile_max_trace_length,
        selection: args.selection()?,
        read: own.raw.read_options(notices)?,
        heap: args.memprof.merge_options(&write_options)?,
    };
    Ok((options, write_options))
}

pub fn run(args: &super::Args, mut context: Context<'_>) -> Result<()> {
    let own = &args.instr;
    let (options, write_options) = options(args, &mut context.notices)?;
    let mut profile = context.merge(|job| instr::merge(job, &options))?;
    own.supplement.apply(&mut profile, &mut context.notices)?;
    if own.sparse {
        profile.drop_unreached();
    }
    // The process ends next, which frees a large profile faster than dropping it.
    if args.text {
        if let Some(heap) = profile.heap.take_if(|_| profile.functions.is_empty()) {
            return super::memprof::write_yaml(heap, &write_options.heap, context);
        }
        let writer = ManuallyDrop::new(TextWriter::new(profile)?);
        context.notices.extend_from_slice(writer.notices());
        return context.write_text(|out| writer.write(out));
    }
    let writer = ManuallyDrop::new(IndexedWriter::new(profile, &write_options)?);
    context.notices.extend_from_slice(writer.notices());
    context.write_binary(|out| writer.write(out))
}
