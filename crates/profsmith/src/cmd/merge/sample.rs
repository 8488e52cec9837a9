//! Merging sample profiles.

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use profsmith_core::input::Input;
use profsmith_core::sample::{self, ColdContexts, Compression, Format, Profile, WriteOptions};
use profsmith_core::summary::COLD_CUTOFF;
use profsmith_core::{Notice, NoticeKind};

use super::Context;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = crate::cmd::heading::SAMPLE)]
pub struct Args {
    /// Turn contexts into inlinees, or give each function one flat profile
    #[arg(long, value_name = "LAYOUT", value_enum)]
    convert_sample_profile_layout: Option<Layout>,
    /// When nesting, also add each inlined context to its function's own profile
    #[arg(long)]
    generate_merged_base_profiles: bool,
    /// Merge cold contexts into shorter ones
    #[arg(long)]
    sample_merge_cold_context: bool,
    /// Drop cold contexts
    #[arg(long)]
    sample_trim_cold_context: bool,
    /// How many frames a merged cold context keeps
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    sample_frame_depth_for_cold_context: u32,
    /// A context with fewer samples is cold [default: from the summary]
    #[arg(long, value_name = "N")]
    profile_summary_cold_count: Option<u64>,
    /// The share of all samples, per million, that is not cold
    #[arg(long, value_name = "N", default_value_t = COLD_CUTOFF)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(COLD_CUTOFF)))]
    profile_summary_cutoff_cold: u32,
    /// Deflate every section
    #[arg(long)]
    compress_all_sections: bool,
    /// Store MD5 hashes in place of names
    #[arg(long)]
    use_md5: bool,
    /// Set apart the functions without inlinees, which ThinLTO's second phase skips
    #[arg(long)]
    split_layout: bool,
    /// Mark code without samples as unknown rather than cold [default: if any input is so marked]
    #[arg(long, value_name = "BOOL")]
    gen_partial_profile: Option<bool>,
    /// Add the names in FILE, one on each line, to the list of the binary's functions
    #[arg(long, value_name = "FILE")]
    prof_sym_list: Option<PathBuf>,
    /// Drop the inputs' lists of the binary's functions
    #[arg(long)]
    drop_profile_symbol_list: bool,
    /// Drop the coldest functions until the output has at most this size; 0 means no limit
    #[arg(long, value_name = "BYTES", default_value_t = 0, hide_default_value = true)]
    output_size_limit: u64,
    /// Take the discriminators for flow-sensitive, which only --extbinary inputs can state
    #[arg(long)]
    profile_isfs: bool,
    /// Keep flow-sensitive discriminators only up to this pass
    #[arg(long, value_name = "PASS", value_enum, ignore_case = true)]
    fs_discriminator_pass: Option<Pass>,
    /// Vtable counts are always written
    #[arg(long, hide = true)]
    extbinary_write_vtable_type_prof: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layout {
    Nest,
    Flat,
}

/// Each with the number of discriminator bits that are assigned by its end.
#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "verbatim")]
enum Pass {
    Base = 8,
    Pass1 = 14,
    Pass2 = 20,
    Pass3 = 26,
    #[value(name = "PassLast")]
    Last = 32,
}

fn advice(message: String) -> Notice {
    Notice::new(NoticeKind::Advice, message)
}

impl Args {
    fn set_properties(&self, profile: &mut Profile) -> Vec<Notice> {
        let properties = &mut profile.properties;
        properties.partial = self.gen_partial_profile.unwrap_or(properties.partial);
        properties.flow_sensitive |= self.profile_isfs;
        if self.drop_profile_symbol_list {
            profile.clear_symbol_list();
        }
        match self.fs_discriminator_pass {
            Some(pass) if profile.properties.flow_sensitive => {
                profile.mask_discriminators(pass as u32)
            }
            Some(_) => {
                vec![advice("--fs-discriminator-pass needs flow-sensitive discriminators".into())]
            }
            None => Vec::new(),
        }
    }

    fn reduce_cold_contexts(&self, profile: &mut Profile) -> Vec<Notice> {
        let (merge, trim) = (self.sample_merge_cold_context, self.sample_trim_cold_context);
        if !merge && !trim {
            return Vec::new();
        }
        if !profile.properties.context_sensitive {
            return vec![advice("the profile has no contexts to merge or trim".into())];
        }
        let from_summary = || profile.summary().count_at(self.profile_summary_cutoff_cold);
        let cold = ColdContexts {
            threshold: self.profile_summary_cold_count.or_else(from_summary).unwrap_or(0),
            merge_to_depth: merge.then_some(self.sample_frame_depth_for_cold_context as usize),
            trim,
            trim_only_bases: false,
        };
        profile.reduce_cold_contexts(&cold)
    }

    fn convert_layout(&self, profile: &mut Profile) -> Result<Vec<Notice>> {
        Ok(match self.convert_sample_profile_layout {
            Some(Layout::Flat) => profile.flatten(),
            Some(Layout::Nest) => profile.nest(self.generate_merged_base_profiles)?,
            None => Vec::new(),
        })
    }

    /// Says which options the format has no use for.
    fn unused_options(&self, format: Format) -> impl Iterator<Item = Notice> {
        let plain = format != Format::Extensible;
        let options = [
            (self.compress_all_sections && plain, "compress-all-sections"),
            (self.use_md5 && plain, "use-md5"),
            (self.split_layout && format == Format::Binary, "split-layout"),
        ];
        let unused = options.into_iter().filter(|option| option.0);
        unused.map(|(_, name)| advice(format!("--{name} is ignored; it needs --extbinary")))
    }
}

fn write_options(args: &super::Args) -> WriteOptions {
    let compress = args.sample.compress_all_sections;
    WriteOptions {
        format: match (args.text, args.binary) {
            (true, _) => Format::Text,
            (_, true) => Format::Binary,
            _ => Format::Extensible,
        },
        target: args.target_llvm,
        compression: if compress { Compression::All } else { Compression::None },
        hash_names: args.sample.use_md5,
        split_layout: args.sample.split_layout,
        size_limit: NonZeroU64::new(args.sample.output_size_limit),
    }
}

pub fn run(args: &super::Args, mut context: Context<'_>) -> Result<()> {
    let (selection, options) = (args.selection()?, write_options(args));
    // Freeing a large profile takes time, and the process is about to end.
    let profile = Box::leak(Box::new(context.merge(sample::merge)?));
    let notices = &mut context.notices;
    notices.extend(args.sample.set_properties(profile));
    notices.extend(profile.apply_renames(&selection));
    notices.extend(args.sample.reduce_cold_contexts(profile));
    notices.extend(args.sample.convert_layout(profile)?);
    profile.apply_filters(&selection);
    if let Some(path) = &args.sample.prof_sym_list {
        profile.read_symbol_list(&Input::open(path)?)?;
    }
    notices.extend(args.sample.unused_options(options.format));
    let mut encoded = profile.encode(&options)?;
    notices.append(&mut encoded.notices);
    match options.format {
        Format::Text => context.write_text(|out| encoded.write_to(out)),
        _ => context.write_binary(|out| encoded.write_to(out)),
    }
}
