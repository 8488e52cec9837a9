//! From counts to a profile.

use foldhash::HashSet;

use super::contexts::sizes::Sizes;
use super::contexts::{self, by_line, by_probe};
use super::finish::{self, Draft};
use super::flat::Builder;
use super::functions::{Functions, sites_of};
use super::line_table::LineTable;
use super::options::{ContextLimits, Options};
use super::probe_table::ProbeTable;
use super::program::Program;
use super::report::{Report, share};
use super::runs;
use super::trace::Counts;
use super::tree::Names;
use crate::names::{canonical, guid};
use crate::sample::{Profile, Properties, Symbol};
use crate::{Error, Notice, NoticeKind, Result};

impl<'a> Program<'a> {
    /// Makes the profile. It is context-sensitive if the traces had call stacks.
    pub fn generate(&self, mut counts: Counts, options: &Options) -> Result<(Profile, Report)> {
        let mut report = std::mem::take(&mut counts.report);
        let functions = match options.fill_all_functions && !counts.context_sensitive {
            true => {
                let sampled = self.sampled_functions(&mut counts, options.limits)?;
                Functions::anywhere(self, |name| Some(sampled.by_name.contains_key(name)))?
            }
            false => self.sampled_functions(&mut counts, options.limits)?,
        };
        self.check_coverage(&counts, &functions, &mut report)?;
        if !counts.vtables.is_empty() && (self.uses_probes || counts.context_sensitive) {
            return Err(Error::unsupported(
                "data accesses can be added only to a flat profile of lines",
            ));
        }
        let profile = match counts.context_sensitive {
            true => self.with_contexts(counts, functions, options, &mut report)?,
            false => self.without_contexts(&counts, functions, options, &mut report)?,
        };
        report.notices.sort();
        report.notices.dedup();
        Ok((profile, report))
    }

    fn properties(&self) -> Properties {
        Properties {
            probe_based: self.uses_probes,
            flow_sensitive: self.flow_sensitive,
            ..Properties::default()
        }
    }

    pub(super) fn sampled_functions(
        &self,
        counts: &mut Counts,
        limits: ContextLimits,
    ) -> Result<Functions<'_, 'a>> {
        if self.uses_probes && counts.context_sensitive {
            by_probe::shorten_stacks(counts, limits);
        }
        let mut profiled = sites_of(&counts.runs);
        counts.named.iter().for_each(|(_, runs)| profiled.extend(sites_of(runs)));
        profiled.extend(counts.vtables.iter().map(|access| access.0));
        let mut callers: HashSet<_> =
            counts.stacks.0.iter().skip(1).map(|&(_, call)| call).collect();
        if self.uses_probes {
            profiled.extend(callers.drain());
        }
        Functions::at_sites(self, profiled, callers)
    }

    /// Says how much of the executed code belongs to no known function.
    fn check_coverage(
        &self,
        counts: &Counts,
        functions: &Functions<'_, '_>,
        report: &mut Report,
    ) -> Result<()> {
        let (mut all, mut unknown, mut piece) = (0u64, 0u64, 0..0);
        for (start, _, count) in runs::stretches(&counts.runs) {
            all = all.saturating_add(count);
            if !piece.contains(&start) {
                match functions.piece_at(start) {
                    Some(found) => piece = found.0.clone(),
                    None => unknown = unknown.saturating_add(count),
                }
            }
        }
        let missing: Vec<_> = self.debug.missing_units().collect();
        if unknown == all && !counts.fits {
            let cause = "the trace does not fit its code; is that of another build?";
            return Err(Error::incompatible(cause).in_file(self.binary.path()));
        }
        if unknown == all && all > 0 {
            let advice =
                missing.first().map_or("build with -g, or name the debug file", |it| &it.message);
            let cause = format!("the sampled code has no debug info: {advice}");
            return Err(Error::unsupported(cause).in_file(self.debug.path()));
        }
        report.notices.extend(missing);
        if unknown > all / 1000 {
            let message = format!(
                "{} of the sampled code has no debug info, and is left out",
                share(unknown, all)
            );
            report
                .notices
                .push(Notice::new(NoticeKind::Dropped, message).in_file(self.debug.path()));
        }
        Ok(())
    }

    fn without_contexts(
        &self,
        counts: &Counts,
        mut functions: Functions<'_, 'a>,
        options: &Options,
        report: &mut Report,
    ) -> Result<Profile> {
        let (mut names, fill_all) = (Names::default(), options.fill_all_functions);
        let mut profile = if self.uses_probes {
            let table = ProbeTable::new(self, &functions, &mut names)?;
            functions.name_entries(self, &mut names, |piece| table.outermost_name(piece));
            Builder::from_probes(&functions, &names, &table, &counts.runs, fill_all)
                .finish(|it| table.checksum(it))?
        } else {
            let table = LineTable::new(self, &functions, &mut names)?;
            functions.name_entries(self, &mut names, |_| None);
            let mut builder =
                Builder::from_lines(&functions, &names, &table, &counts.runs, fill_all);
            builder.add_vtables(&table, &counts.vtables);
            builder.finish(|_| 0)?
        };
        if options.totals_from_lines {
            profile.iter_mut().for_each(|(_, samples)| samples.recount_totals());
        }
        profile.properties = self.properties();
        finish::flat(&mut profile, options, report);
        Ok(profile)
    }

    fn with_contexts(
        &self,
        mut counts: Counts,
        mut functions: Functions<'_, 'a>,
        options: &Options,
        report: &mut Report,
    ) -> Result<Profile> {
        let mut names = Names::default();
        let probes =
            self.uses_probes.then(|| ProbeTable::new(self, &functions, &mut names)).transpose()?;
        functions.name_entries(self, &mut names, |piece| probes.as_ref()?.outermost_name(piece));
        let (contexts, sizes);
        if let Some(table) = &probes {
            sizes = self.sizes(&functions, Some(table), &mut names, options)?;
            contexts = by_probe::count(&counts, &self.code, table, &functions, &names, options);
            drop(counts);
        } else {
            let table = LineTable::new(self, &functions, &mut names)?;
            sizes = measures_code(options).then(|| Sizes::new(&functions, &table, None, &names));
            let expanded =
                by_line::expand(&mut counts, &self.code, &table, &mut names, options.limits);
            contexts =
                by_line::count(expanded, &table, &functions, &names, options.totals_from_lines);
        }
        let properties = self.properties();
        finish::contexts(
            Draft { contexts, names: &names, sizes, probes: probes.as_ref(), properties },
            options,
            report,
        )
    }

    fn sizes(
        &self,
        functions: &Functions<'_, 'a>,
        probes: Option<&ProbeTable<'a>>,
        names: &mut Names,
        options: &Options,
    ) -> Result<Option<Sizes>> {
        let lines =
            measures_code(options).then(|| LineTable::new(self, functions, names)).transpose()?;
        Ok(lines.map(|lines| Sizes::new(functions, &lines, probes, names)))
    }

    /// Takes an existing profile of this program through the steps that follow counting.
    pub fn refine(&self, mut profile: Profile, options: &Options) -> Result<(Profile, Report)> {
        let mut report = Report::default();
        let flow_sensitive = self.flow_sensitive || profile.properties.flow_sensitive;
        profile.properties.flow_sensitive = flow_sensitive;
        if !profile.properties.context_sensitive {
            finish::flat(&mut profile, options, &mut report);
            return Ok((profile, report));
        }
        let (properties, is_hashed, mut names) =
            (profile.properties, profile.is_hashed(), Names::default());
        let symbol_list = profile.symbol_list().to_vec();
        let contexts = contexts::from_profile(profile, &mut names);
        let guids: HashSet<_> = (0..names.len() as u32).map(|name| names.guid(name)).collect();
        names.hashes_all = is_hashed;
        let functions =
            Functions::anywhere(self, |name| guids.contains(&guid(name)).then_some(true))?;
        let probes =
            self.uses_probes.then(|| ProbeTable::new(self, &functions, &mut names)).transpose()?;
        let sizes = self.sizes(&functions, probes.as_ref(), &mut names, options)?;
        let draft = Draft { contexts, names: &names, sizes, probes: None, properties };
        let mut profile = finish::contexts(draft, options, &mut report)?;
        profile.extend_symbol_list(symbol_list);
        Ok((profile, report))
    }

    /// The names of all functions, for a profile's symbol list.
    pub fn function_names(&self) -> Result<Vec<Symbol>> {
        let functions = Functions::anywhere(self, |_| Some(false))?;
        Ok(functions.by_name.keys().map(|name| Symbol::new(canonical(name))).collect())
    }
}

fn measures_code(options: &Options) -> bool {
    options.preinliner.as_ref().is_some_and(|settings| settings.measures_code)
}
