//! Showing heap profiles: LLVM's YAML, JSON, or the largest allocation contexts.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::{Result, bail};
use profsmith_core::input::Input;
use profsmith_core::memprof::{
    self, Allocation, Class, Frame, FrameTexts, HeapProfile, Part, ProfiledBinary, StackId,
    Summary, Thresholds,
};
use profsmith_core::names::{Name, guid};
use profsmith_core::output::push_decimal;
use serde::Serialize;

use super::Format;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::MEMPROF)]
pub struct Args {
    /// An executable or shared library, for a raw heap profile or for names; may be repeated
    #[arg(long, value_name = "FILE")]
    profiled_binary: Vec<PathBuf>,
    /// A cold allocation lives at least this long, on average
    #[arg(long, value_name = "SECONDS", default_value_t = Thresholds::default().cold_lifetime)]
    memprof_ave_lifetime_cold_threshold: u32,
    /// A cold allocation has fewer accesses per byte and second
    #[arg(long, value_name = "X", default_value_t = Thresholds::default().cold_density)]
    memprof_lifetime_access_density_cold_threshold: f32,
    /// A hot allocation has more accesses per byte and second
    #[arg(long, value_name = "N", default_value_t = Thresholds::default().hot_density)]
    memprof_min_ave_lifetime_access_density_hot_threshold: u32,
    /// Tell hot from not cold, as the compiler does with this option
    #[arg(long)]
    memprof_use_hot_hints: bool,
}

impl Args {
    fn thresholds(&self) -> Thresholds {
        Thresholds {
            cold_lifetime: self.memprof_ave_lifetime_cold_threshold,
            cold_density: self.memprof_lifetime_access_density_cold_threshold,
            hot_density: self.memprof_min_ave_lifetime_access_density_hot_threshold,
            hot_hints: self.memprof_use_hot_hints,
        }
    }
}

pub fn run(args: &super::Args, input: &Input) -> Result<()> {
    if args.topn > 0 && args.format() == Format::Yaml {
        bail!("--topn is printed as text or JSON, not as YAML");
    }
    let open = |path| ProfiledBinary::open(&Input::open(path)?);
    let binaries = args.memprof.profiled_binary.iter().map(open).collect::<Result<Vec<_>, _>>()?;
    let mut notices = Vec::new();
    // The process ends next, which frees a large profile faster than dropping it.
    let mut profile = ManuallyDrop::new(HeapProfile::read(input, &binaries, &mut notices)?);
    output::warn(notices);
    for name in profile.names.values_mut() {
        *name = Name::new(args.display_name(name));
    }
    if let Some(pattern) = &args.function {
        keep_matching(&mut profile, pattern);
    }
    let view = View { profile: &profile, thresholds: args.memprof.thresholds() };
    output::write(&args.output, |out| match (args.format(), args.topn) {
        (Format::Json, count) => view.write_json(count, out),
        (_, 0) => view.profile.write_listing(&view.thresholds, out),
        (_, count) => view.write_largest(count, out),
    })
}

/// Keeps the records whose function has this name or GUID, or has the pattern in its known name.
fn keep_matching(profile: &mut HeapProfile, pattern: &str) {
    let (exact, names) = (guid(pattern.as_bytes()), &profile.names);
    profile.records.retain(|record| {
        record.function == exact
            || pattern == hex(record.function)
            || names.get(&record.function).is_some_and(|name| name.to_string().contains(pattern))
    });
}

/// GUIDs are strings in JSON, since many readers round large numbers.
fn hex(guid: u64) -> String {
    format!("{guid:#x}")
}

#[derive(Serialize)]
struct JsonHead {
    kind: &'static str,
    format: &'static str,
    version: Option<u32>,
    summary: Summary,
    allocations: u128,
    bytes: u128,
    cold_bytes: u128,
    data_accesses: serde_json::Value,
}

#[derive(Serialize)]
struct JsonFrame {
    guid: String,
    name: Option<String>,
    line_offset: u32,
    column: u32,
    inline: bool,
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("plain data can be serialized")
}

struct View<'a> {
    profile: &'a HeapProfile,
    thresholds: Thresholds,
}

impl View<'_> {
    fn head(&self, contexts: &[Allocation]) -> JsonHead {
        let (format, version) = match self.profile.format {
            Some(memprof::Format::Raw { version, .. }) => ("raw", Some(version)),
            Some(memprof::Format::Indexed(version)) => ("indexed", Some(version)),
            _ => ("yaml", None),
        };
        let stats = || contexts.iter().map(|context| &context.stats);
        let cold = stats().filter(|stats| stats.class(&self.thresholds) == Class::Cold);
        JsonHead {
            kind: "memprof",
            format,
            version,
            summary: Summary::of(contexts, &self.thresholds),
            allocations: stats().map(|stats| u128::from(stats.count())).sum(),
            bytes: stats().map(|stats| u128::from(stats.bytes())).sum(),
            cold_bytes: cold.map(|stats| u128::from(stats.bytes())).sum(),
            data_accesses: data_json(&self.profile.data),
        }
    }

    /// The `count` contexts with the most bytes. Ties go by their frames.
    fn largest(&self, mut contexts: Vec<Allocation>, count: usize) -> Vec<Allocation> {
        let key = |context: &Allocation| Reverse(context.stats.bytes());
        let frames = |context: &Allocation| self.profile.stacks.frames(context.stack);
        let order = |a: &Allocation, b: &Allocation| {
            key(a).cmp(&key(b)).then_with(|| frames(a).cmp(frames(b)))
        };
        if count < contexts.len() {
            contexts.select_nth_unstable_by(count, order);
            contexts.truncate(count);
        }
        contexts.sort_unstable_by(order);
        contexts
    }

    fn write_largest(&self, count: usize, out: &mut dyn Write) -> io::Result<()> {
        let contexts = self.profile.contexts();
        let JsonHead { summary, allocations, bytes, cold_bytes, .. } = self.head(&contexts);
        let Summary { contexts: all, cold_contexts: cold, hot_contexts: hot, .. } = summary;
        writeln!(out, "Allocation contexts: {all} ({cold} cold, {hot} hot)")?;
        writeln!(out, "Allocations: {allocations}\nBytes: {bytes} ({cold_bytes} cold)")?;
        let largest = self.largest(contexts, count);
        writeln!(out, "Top {} allocation contexts by bytes:", largest.len())?;
        let frames = self.profile.frame_texts(|frame| {
            let inline = if frame.inline { " (inlined)" } else { "" };
            let (name, line) = (self.profile.label(frame.function), frame.line_offset as i32);
            format!("       {name}:{line}:{}{inline}\n", frame.column).into_bytes()
        });
        for (rank, Allocation { stack, stats }) in (1..).zip(&largest) {
            let (bytes, count, class) =
                (stats.bytes(), stats.count(), stats.class(&self.thresholds));
            let (lifetime, density) = (stats.mean_lifetime(), stats.mean_density());
            let mut text = Vec::new();
            writeln!(
                text,
                "{rank:>3}. {bytes} bytes, {count} allocations, lifetime {lifetime:.1} ms, \
                 access density {density:.2}/byte/s, {class}"
            )?;
            frames.push(&mut text, *stack);
            out.write_all(&text)?;
        }
        Ok(())
    }

    /// Writes the `largest` contexts, or if that is 0 every record. The lists can run to gigabytes,
    /// so they are pieced together from the text of each frame.
    fn write_json(&self, largest: usize, out: &mut dyn Write) -> io::Result<()> {
        let contexts = self.profile.contexts();
        let head = to_json(&self.head(&contexts));
        out.write_all(&head[..head.len() - 1])?;
        let frames = self.profile.frame_texts(|frame| self.frame_json(frame));
        if largest > 0 {
            out.write_all(b",\"contexts\":[")?;
            for (index, context) in self.largest(contexts, largest).iter().enumerate() {
                let mut text = if index == 0 { Vec::new() } else { vec![b','] };
                self.push_allocation(&mut text, context, &frames);
                out.write_all(&text)?;
            }
        } else {
            out.write_all(b",\"records\":[")?;
            self.profile.write_parts(out, |out, part| self.push_part(out, part, &frames))?;
        }
        out.write_all(b"]}\n")
    }

    fn name(&self, function: u64) -> Option<String> {
        self.profile.names.get(&function).map(Name::to_string)
    }

    fn frame_json(&self, &Frame { function, line_offset, column, inline }: &Frame) -> Vec<u8> {
        let (guid, name) = (hex(function), self.name(function));
        [to_json(&JsonFrame { guid, name, line_offset, column, inline }), vec![b',']].concat()
    }

    fn push_part(&self, out: &mut Vec<u8>, part: Part<'_>, frames: &FrameTexts<'_>) {
        if let Part::Start(_, false) | Part::Allocation(_, false) | Part::CallSite(_, false) = part
        {
            out.push(b',');
        }
        match part {
            Part::Start(record, _) => {
                out.extend(format!("{{\"guid\":\"{}\",\"name\":", hex(record.function)).bytes());
                out.extend(to_json(&self.name(record.function)));
                out.extend_from_slice(b",\"allocations\":[");
            }
            Part::Allocation(allocation, _) => self.push_allocation(out, allocation, frames),
            Part::Middle => out.extend_from_slice(b"],\"call_sites\":["),
            Part::CallSite(site, _) => {
                push_frames(out, site.stack, frames);
                out.extend_from_slice(b",\"callees\":");
                out.extend(to_json(&site.callees.iter().copied().map(hex).collect::<Vec<_>>()));
                out.push(b'}');
            }
            Part::End => out.extend_from_slice(b"]}"),
        }
    }

    fn push_allocation(&self, out: &mut Vec<u8>, allocation: &Allocation, frames: &FrameTexts<'_>) {
        let stats = &allocation.stats;
        push_frames(out, allocation.stack, frames);
        out.extend(format!(",\"class\":\"{}\"", stats.class(&self.thresholds)).bytes());
        for field in self.profile.fields.iter() {
            [",\"", field.name(), "\":"].iter().for_each(|it| out.extend_from_slice(it.as_bytes()));
            push_decimal(out, stats.get(field));
        }
        if !stats.histogram().is_empty() {
            out.extend_from_slice(b",\"AccessHistogramValues\":");
            out.extend(to_json(&stats.histogram()));
        }
        out.push(b'}');
    }
}

/// Opens an object with its list of frames.
fn push_frames(out: &mut Vec<u8>, stack: StackId, frames: &FrameTexts<'_>) {
    out.extend_from_slice(b"{\"frames\":[");
    frames.push(out, stack);
    out.pop_if(|last| *last == b',');
    out.push(b']');
}

fn data_json(data: &memprof::DataAccesses) -> serde_json::Value {
    use serde_json::json;
    let sampled = data.sampled.iter().map(|data| {
        let (key, value) = match &data.symbol {
            memprof::DataSymbol::Name(name) => ("symbol", name.to_string()),
            memprof::DataSymbol::Literal(hash) => ("literal", hex(*hash)),
        };
        let locations = data.locations.iter();
        let locations =
            locations.map(|(file, line)| json!({"file": file.to_string(), "line": line}));
        json!({key: value, "accesses": data.accesses, "locations": Vec::from_iter(locations)})
    });
    json!({
        "sampled": Vec::from_iter(sampled),
        "cold_symbols": Vec::from_iter(data.cold_symbols.iter().map(ToString::to_string)),
        "cold_literals": Vec::from_iter(data.cold_literals.iter().copied().map(hex)),
    })
}
