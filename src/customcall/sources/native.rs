//! The legacy kernels of native code, the capsules that hand them to Python, and their handlers.

use std::collections::BTreeSet;
use std::ops::Range;

use super::file::{Language, SourceFile};
use super::native_scan::{CAPSULE_NAME, Capsule, Kernel, Mention, Scan, Usage, WRAPPERS};
use super::signature::has_pointer_table;
use super::tokens::{Token, tokens};
use crate::support::parallel;

pub struct Native<'f> {
    files: &'f [SourceFile],
    /// Empty for a file that has no part in custom calls.
    pub tokens: Vec<Vec<Token<'f>>>,
    pub kernels: Vec<Kernel<'f>>,
    pub mentions: Vec<Mention<'f>>,
    pub capsules: Vec<Capsule>,
    /// Whether Python makes capsules of exported symbols.
    has_python_capsules: bool,
}

impl<'f> Native<'f> {
    pub fn read(files: &'f [SourceFile], has_python_capsules: bool) -> Self {
        let tokens_where = |is_wanted: &(dyn Fn(usize, &str) -> bool + Sync)| {
            parallel::map(
                &Vec::from_iter(files.iter().enumerate()),
                |&(index, file)| {
                    let counts = file.language != Language::Python && is_wanted(index, &file.text);
                    if counts { tokens(file) } else { Vec::new() }
                },
            )
        };
        let mut all =
            tokens_where(&|_, text| text.contains(CAPSULE_NAME) || has_pointer_table(text));
        let scans = |all: &'_ [Vec<Token<'f>>]| {
            let pairs = files.iter().zip(all).enumerate();
            Vec::from_iter(pairs.map(|(index, (file, tokens))| Scan {
                index,
                file,
                tokens: tokens.clone(),
            }))
        };
        let first = scans(&all);
        let kernels = Vec::from_iter(first.iter().flat_map(Scan::kernels));
        let names = BTreeSet::from_iter(
            kernels
                .iter()
                .filter(|it| it.name.is_word())
                .map(|it| it.name.text),
        );
        let constants = BTreeSet::from_iter(first.iter().flat_map(Scan::capsule_constants));
        let headers = kernels
            .iter()
            .filter_map(|kernel| files[kernel.file].path.file_name()?.to_str());
        let related = BTreeSet::from_iter(headers.chain([
            "apsul",
            "pybind",
            "nanobind",
            "Python.h",
            "_FFI",
            "typed_ffi",
        ]));
        let more = tokens_where(&|index, text| {
            // A kernel may have a common name, which a vendored library is full of.
            let is_related = || related.iter().any(|word| text.contains(word));
            all[index].is_empty()
                && names.union(&constants).any(|name| text.contains(name))
                && is_related()
        });
        all.iter_mut()
            .zip(more)
            .for_each(|(known, added)| known.extend(added));
        let scans = scans(&all);
        Self {
            mentions: scans
                .iter()
                .flat_map(|scan| scan.mentions(&kernels))
                .collect(),
            capsules: scans
                .iter()
                .flat_map(|scan| scan.capsules(&constants))
                .collect(),
            files,
            tokens: all,
            kernels,
            has_python_capsules,
        }
    }

    pub fn mentions_of(
        &self,
        kernel: &Kernel<'_>,
        usage: Usage,
    ) -> impl Iterator<Item = &Mention<'f>> {
        let mentions = self.mentions.iter();
        mentions.filter(move |it| it.usage == usage && it.name.text == kernel.name.text)
    }

    fn is(&self, kernel: &Kernel<'_>, usage: Usage) -> bool {
        self.mentions_of(kernel, usage).next().is_some()
    }

    /// Whether ctypes would find it by its symbol, and nothing else hands it out.
    pub fn is_loaded_by_symbol(&self, kernel: &Kernel<'_>) -> bool {
        let mut declarations = self
            .kernels
            .iter()
            .filter(|it| it.name.text == kernel.name.text);
        declarations.any(|it| it.has_c_linkage)
            && (self.has_python_capsules || self.capsules.is_empty())
            && !self.is(kernel, Usage::AddressTaken)
    }

    /// The file whose capsules a kernel most likely goes through: the nearest to its use.
    fn capsule_file(&self, kernel: &Kernel<'_>) -> Option<usize> {
        let used_in = self
            .mentions_of(kernel, Usage::AddressTaken)
            .next()
            .map_or(kernel.file, |it| it.file);
        let files = self.capsules.iter().map(|capsule| capsule.file);
        files.max_by_key(|&file| {
            let (user, maker) = (&self.files[used_in], &self.files[file]);
            let name = maker.path.file_name().unwrap_or_default().to_string_lossy();
            (
                file == used_in,
                user.text.contains(&*name),
                user.closeness(maker),
            )
        })
    }

    /// Whether it may reach XLA as a pointer that has passed no wrapper.
    fn is_handed_out_bare(&self, kernel: &Kernel<'_>) -> bool {
        let is_internal = self.is(kernel, Usage::Called) || self.is(kernel, Usage::Wrapped);
        !self.is_loaded_by_symbol(kernel) && (self.is(kernel, Usage::AddressTaken) || !is_internal)
    }

    /// The kernels that go through the capsules of a file.
    pub fn kernels_through(&self, file: usize) -> Vec<&Kernel<'f>> {
        let kernels = self.kernels.iter();
        kernels
            .filter(|it| self.is_handed_out_bare(it) && self.capsule_file(it) == Some(file))
            .collect()
    }

    /// The places where a capsule's function gets a pointer that is not a kernel of this project.
    pub fn unknown_kernels(&self, capsule: &Capsule) -> Vec<(usize, Range<usize>)> {
        // A macro's kernels have names that no token spells.
        let is_from_macro = |kernel: &&Kernel<'_>| kernel.name.in_directive;
        let (Some(maker), false) = (
            &capsule.maker,
            self.kernels_through(capsule.file).iter().any(is_from_macro),
        ) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for (index, (file, tokens)) in self.files.iter().zip(&self.tokens).enumerate() {
            let scan = Scan {
                index,
                file,
                tokens: tokens.clone(),
            };
            found.extend(
                scan.calls_without(maker, &self.kernels)
                    .into_iter()
                    .map(|span| (index, span)),
            );
        }
        found
    }

    pub fn has_typed_handlers(&self, file: usize) -> bool {
        let text = &self.files[file].text;
        text.contains("XLA_FFI_") || WRAPPERS.iter().any(|wrapper| text.contains(wrapper))
    }

    pub fn legacy_capsules(&self) -> impl Iterator<Item = &Capsule> {
        let is_typed = (0..self.files.len()).any(|file| self.has_typed_handlers(file));
        let takes_address = |file| {
            self.kernels_through(file)
                .iter()
                .any(|it| self.is(it, Usage::AddressTaken))
        };
        let is_legacy =
            move |it: &&Capsule| !it.is_wrapped && (!is_typed || takes_address(it.file));
        self.capsules.iter().filter(is_legacy)
    }

    /// Each kernel that no typed handler stands before: at its definition, if that is here.
    pub fn legacy_kernels(&self) -> impl Iterator<Item = &Kernel<'f>> {
        let is_defined = |name| {
            self.kernels
                .iter()
                .any(|it| it.name.text == name && it.body.is_some())
        };
        let is_legacy = |kernel: &Kernel<'_>| match self.is_loaded_by_symbol(kernel) {
            true => {
                let mut calls = self.mentions_of(kernel, Usage::Called);
                !self.is(kernel, Usage::Wrapped)
                    && !calls.any(|it| self.files[it.file].text.contains("XLA_FFI_"))
            }
            false => {
                let file = self.capsule_file(kernel);
                let is_wrapped = self
                    .capsules
                    .iter()
                    .any(|it| Some(it.file) == file && it.is_wrapped);
                self.is_handed_out_bare(kernel) && !is_wrapped
            }
        };
        let kernels = self.kernels.iter();
        kernels.filter(move |it| (it.body.is_some() || !is_defined(it.name.text)) && is_legacy(it))
    }
}
