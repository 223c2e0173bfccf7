//! Makes programs out of a choice of rewrites.
//!
//! Invariant: a candidate is written in the original's language and read again, so what is
//! measured is what the user gets.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::backends::device::Device;
use crate::exec::{self, Program};
use crate::formats::{self, Language};
use crate::hlo::{Literal, Module, text, verify};
use crate::passes::rewrites::{self, Processor, REWRITES, Rewrite, Site, Sites};
use crate::source::Source;
use crate::support::error::{Error, Result};

/// A place that would save less of the estimated time than this is not worth a change.
const LEAST_SHARE: f64 = 0.0002;

/// A rewrite with one of its settings.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub rewrite: &'static Rewrite,
    pub setting: Option<u32>,
}

impl std::fmt::Display for Step {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.rewrite.name)?;
        self.setting
            .iter()
            .try_for_each(|setting| write!(out, "={setting}"))
    }
}

pub(super) struct Rewriter<'a> {
    pub prepared: Module,
    original: &'a Program,
    device: &'a Device,
    keeps_nans: bool,
    /// The values of constant expressions, by their text. Each candidate asks for them again.
    constants: RefCell<HashMap<String, Option<Literal>>>,
}

impl<'a> Rewriter<'a> {
    pub fn new(original: &'a Program, device: &'a Device, keeps_nans: bool) -> Result<Self> {
        let mut prepared = original.as_written()?;
        rewrites::prepare(&mut prepared)?;
        Ok(Self {
            prepared,
            original,
            device,
            keeps_nans,
            constants: RefCell::default(),
        })
    }

    fn processor(&self) -> Processor {
        if self.device.is_nvidia() {
            Processor::Cuda
        } else {
            Processor::Cpu
        }
    }

    /// Every step for this device. The first setting of each rewrite comes first, by its estimated
    /// gain. One with no place to act may get one from another.
    pub fn ranked(&self, ignored: &[&'static Rewrite]) -> Vec<Step> {
        let is_wanted = |rewrite: &&Rewrite| {
            rewrite.processors.contains(&self.processor())
                && ignored.iter().all(|each| each.name != rewrite.name)
        };
        let mut ranked = Vec::new();
        for rewrite in REWRITES.iter().filter(is_wanted) {
            let first = Step {
                rewrite,
                setting: rewrite.settings.first().copied(),
            };
            let saved: f64 = self
                .apply(&[first])
                .1
                .iter()
                .map(|site| site.saved_seconds)
                .sum();
            ranked.push((0, saved, first));
            let others = rewrite.settings.iter().enumerate().skip(1);
            ranked.extend(others.map(|(turn, &setting)| {
                (
                    turn,
                    saved,
                    Step {
                        rewrite,
                        setting: Some(setting),
                    },
                )
            }));
        }
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        ranked.into_iter().map(|(.., step)| step).collect()
    }

    /// The steps are applied in the order of [`REWRITES`].
    pub fn apply(&self, steps: &[Step]) -> (Module, Vec<Site>) {
        let evaluate = |constant: &Module| self.value_of(constant);
        let (mut module, mut sites) = (self.prepared.clone(), Sites::new(self.processor()));
        (sites.keeps_nans, sites.least_share) = (self.keeps_nans, LEAST_SHARE);
        sites.evaluate = Some(&evaluate);
        for rewrite in REWRITES {
            if let Some(step) = steps.iter().find(|step| step.rewrite.name == rewrite.name) {
                sites.setting = step.setting.unwrap_or(0);
                rewrite.apply(&mut module, &mut sites);
            }
        }
        (module, sites.found)
    }

    fn value_of(&self, constant: &Module) -> Option<Literal> {
        let evaluator = exec::Evaluator {
            device: self.device.clone(),
            build: Default::default(),
            timeout: None,
        };
        let evaluate = || evaluator.module(constant, &[]).ok()?.first()?.to_literal();
        self.constants
            .borrow_mut()
            .entry(text::print(constant))
            .or_insert_with(evaluate)
            .clone()
    }

    pub fn program(&self, module: &Module) -> Result<Program> {
        let lenient = verify::Options {
            unknown_attributes: true,
            unknown_opcodes: true,
            ..Default::default()
        };
        Error::all(verify::verify_with(module, lenient).into_iter().take(1))?;
        let source = &self.original.source;
        let bytes = match Language::of(source)? {
            language if language.is_hlo() => formats::write(module, language)?,
            _ => exec::replacement_text(module, source, self.device)?.into_bytes(),
        };
        self.original
            .with_source(Source::from_bytes(source.name(), bytes)?, self.device)
    }
}
