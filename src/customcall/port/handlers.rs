//! Puts a typed handler before each legacy kernel, with the help of one header.
//!
//! The fewest edits are in the function that makes capsules. Where a kernel's convention is not
//! known there, each use of its address is wrapped. For ctypes, the handler takes over the symbol.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::edits::Edits;
use crate::customcall::sources::{
    Capsule, Convention, Kernel, Language, Native, SourceFile, Usage,
};
use crate::customcall::trampolines::relative_path;

pub const HEADER: &str = "typed_ffi.h";
const STATUS_SETTER: &str = "XlaCustomCallStatusSetFailure";

struct Handlers<'n> {
    files: &'n [SourceFile],
    native: &'n Native<'n>,
    /// By file.
    replacements: BTreeMap<usize, Vec<(Range<usize>, String)>>,
    /// For each file that needs the header, the first place that does.
    first_use: BTreeMap<usize, usize>,
}

/// The files with their handlers, and then the header if it is new.
pub fn add(files: &[SourceFile], native: &Native<'_>) -> Vec<SourceFile> {
    let mut handlers = Handlers {
        files,
        native,
        replacements: BTreeMap::new(),
        first_use: BTreeMap::new(),
    };
    handlers.wrap_kernels();
    handlers.finish()
}

fn constant(convention: Convention) -> &'static str {
    match convention {
        Convention::Cpu => "TYPED_FFI_CPU",
        Convention::CpuWithDescriptor => "TYPED_FFI_CPU_OPAQUE",
        Convention::Gpu => "TYPED_FFI_GPU",
    }
}

impl Handlers<'_> {
    fn replace(&mut self, file: usize, span: Range<usize>, text: String) {
        if text.to_lowercase().contains("typed_ffi") {
            let first = self.first_use.entry(file).or_insert(span.start);
            *first = span.start.min(*first);
        }
        let replacements = self.replacements.entry(file).or_default();
        if !replacements.contains(&(span.clone(), text.clone())) {
            replacements.push((span, text));
        }
    }

    fn wrap_kernels(&mut self) {
        let native = self.native;
        let mut covered = BTreeSet::new();
        let capsules = Vec::from_iter(native.legacy_capsules());
        for of_file in capsules.chunk_by(|a, b| a.file == b.file) {
            let kernels = native.kernels_through(of_file[0].file);
            let handlers = of_file
                .iter()
                .map(|capsule| self.handler_in(capsule, &kernels));
            let Some(handlers) = handlers.collect::<Option<Vec<_>>>() else {
                continue;
            };
            for (capsule, handler) in of_file.iter().zip(handlers) {
                self.replace(capsule.file, capsule.pointer.clone(), handler);
            }
            covered.extend(kernels.iter().map(|kernel| kernel.name.text));
        }
        for kernel in native
            .legacy_kernels()
            .filter(|kernel| !covered.contains(kernel.name.text))
        {
            match native.is_loaded_by_symbol(kernel) {
                true => self.take_over_symbol(kernel),
                false => self.wrap_each_use(kernel),
            }
        }
    }

    /// `None` if kernels of several conventions come here with their types erased.
    fn handler_in(&self, capsule: &Capsule, kernels: &[&Kernel<'_>]) -> Option<String> {
        let text = &self.files[capsule.file].text;
        if let Some(pointer) = capsule.typed_pointer.clone()
            && kernels.iter().all(|kernel| kernel.is_deducible)
        {
            return Some(format!("typed_ffi_handler({})", &text[pointer]));
        }
        let convention = kernels.first()?.convention;
        let is_uniform = kernels.iter().all(|kernel| kernel.convention == convention);
        let pointer = &text[capsule.pointer.clone()];
        (is_uniform && !self.native.has_typed_handlers(capsule.file))
            .then(|| format!("typed_ffi_wrap({pointer}, {})", constant(convention)))
    }

    fn wrap_each_use(&mut self, kernel: &Kernel<'_>) {
        for mention in self.native.mentions_of(kernel, Usage::AddressTaken) {
            let file = &self.files[mention.file];
            let (pointer, convention) = (
                &file.text[mention.span.clone()],
                constant(kernel.convention),
            );
            let handler = match file.language {
                Language::Cpp if kernel.is_deducible => format!("typed_ffi_handler({pointer})"),
                Language::Cython => format!("typed_ffi_wrap(<void*>{pointer}, {convention})"),
                _ => format!("typed_ffi_wrap((void*){pointer}, {convention})"),
            };
            // The handler is a `void*` already.
            let casts = ["(void*)", "(void *)", "<void*>", "<void *>"];
            let cast = casts
                .iter()
                .find(|cast| file.text[..mention.span.start].ends_with(**cast));
            let start = mention.span.start - cast.map_or(0, |cast| cast.len());
            self.replace(mention.file, start..mention.span.end, handler);
        }
    }

    /// Python then finds the handler where it found the kernel, however it builds the name.
    fn take_over_symbol(&mut self, kernel: &Kernel<'_>) {
        let (Some(body), name) = (&kernel.body, kernel.name.text) else {
            return;
        };
        let (paste, line_break) = if kernel.name.in_directive {
            ("##", " \\\n")
        } else {
            ("", "\n")
        };
        let renamed = format!("{name}{paste}_kernel");
        let declarations = self.native.kernels.iter().map(|it| (it.file, &it.name));
        let calls = self
            .native
            .mentions_of(kernel, Usage::Called)
            .map(|it| (it.file, &it.name));
        for (file, token) in declarations
            .filter(|(_, token)| token.text == name)
            .chain(calls)
        {
            self.replace(file, token.start..token.end(), renamed.clone());
        }
        let indentation = self.files[kernel.file].indentation(kernel.name.start);
        let export = format!(
            "{line_break}{indentation}TYPED_FFI_EXPORT({name}, {renamed}, {})",
            constant(kernel.convention)
        );
        self.replace(kernel.file, body.end..body.end, export);
    }

    fn finish(self) -> Vec<SourceFile> {
        let Some(header) = self.header_path() else {
            return self.files.to_vec();
        };
        let mut files = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            let mut edits = Edits::new(file);
            let replacements = self.replacements.get(&index).map_or(&[][..], Vec::as_slice);
            if let Some(&first) = self.first_use.get(&index)
                && !file.text.contains(HEADER)
            {
                let path = relative_path(folder_of(&file.path), &header);
                let (offset, text) = match file.language {
                    Language::Cython => extern_block(file, first, &path, replacements),
                    _ => self.include(index, first, &path),
                };
                edits.insert(offset, text);
            }
            for (span, text) in replacements {
                edits.replace(span.clone(), text);
            }
            files.push(edits.finish());
        }
        let text = header_text(&files);
        match files.iter_mut().find(|file| file.path == header) {
            Some(earlier) => *earlier = earlier.with_text(text),
            None => files.push(SourceFile::new(header, Language::Cpp, text)),
        }
        files
    }

    /// Where an earlier port put it, else beside most of the files that include it.
    fn header_path(&self) -> Option<PathBuf> {
        let folders = Vec::from_iter(
            self.first_use
                .keys()
                .map(|&file| folder_of(&self.files[file].path)),
        );
        let users = |folder: &&&Path| folders.iter().filter(|other| other == folder).count();
        let beside = folders.iter().rev().max_by_key(users)?.join(HEADER);
        let is_earlier =
            |file: &&SourceFile| file.path.ends_with(HEADER) && file.text.contains("TypedFfiFrame");
        match self.files.iter().find(is_earlier) {
            Some(earlier) => Some(earlier.path.clone()),
            None if self.files.iter().any(|file| file.path == beside) => {
                Some(beside.with_file_name(format!("xla_{HEADER}")))
            }
            None => Some(beside),
        }
    }

    /// After the last `#include` that is compiled whenever `first_use` is.
    fn include(&self, index: usize, first_use: usize, header: &Path) -> (usize, String) {
        let (file, tokens) = (&self.files[index], &self.native.tokens[index]);
        let line = format!("#include \"{}\"\n", header.display());
        // The last include at each depth of conditionals and braces.
        let mut last: Vec<Option<usize>> = vec![None];
        for pair in tokens
            .windows(2)
            .take_while(|pair| pair[1].start < first_use)
        {
            match (pair[0].text, pair[1].text) {
                ("#", "if" | "ifdef" | "ifndef") => last.push(None),
                ("#", "endif") if last.len() > 1 => drop(last.pop()),
                ("#", "else" | "elif") => *last.last_mut().unwrap_or(&mut None) = None,
                ("#", "include") => *last.last_mut().unwrap_or(&mut None) = Some(pair[1].start),
                (_, "{") if !pair[1].in_directive => break,
                _ => {}
            }
        }
        let Some(include) = last.into_iter().flatten().next() else {
            return (file.line_start(tokens[0].start), line + "\n");
        };
        let end = file.line_end(include);
        let starts_group = file.text[include..end].contains('<');
        (
            end,
            if starts_group {
                format!("\n{line}")
            } else {
                line
            },
        )
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// After the imports before `first_use`.
fn extern_block(
    file: &SourceFile,
    first_use: usize,
    header: &Path,
    edits: &[(Range<usize>, String)],
) -> (usize, String) {
    let (mut offset, mut end, mut is_open) = (0, 0, false);
    for line in file.text[..first_use].split_inclusive('\n') {
        offset += line.len();
        let is_import = ["cimport ", "import "]
            .iter()
            .any(|word| line.starts_with(word) || line.starts_with("from ") && line.contains(word));
        if is_open || is_import {
            is_open =
                (is_open || line.contains('(')) && !line.contains(')') || line.ends_with("\\\n");
            end = offset;
        }
    }
    let conventions = [
        Convention::Cpu,
        Convention::CpuWithDescriptor,
        Convention::Gpu,
    ]
    .map(constant);
    let used = conventions.iter().filter(|name| {
        edits
            .iter()
            .any(|(_, text)| text.ends_with(&format!("{name})")))
    });
    let constants = String::from_iter(used.map(|name| format!("    const int {name}\n")));
    let function = "    void* typed_ffi_wrap(void* kernel, int convention)\n";
    (
        end,
        format!(
            "\ncdef extern from \"{}\":\n{constants}{function}",
            header.display()
        ),
    )
}

/// The header with only the parts that these files use.
fn header_text(files: &[SourceFile]) -> String {
    let own = || {
        files
            .iter()
            .filter(|file| !file.text.contains("TypedFfiFrame"))
    };
    let uses = |word: &str| own().any(|file| file.text.contains(word));
    let defines_setter = own().any(|file| {
        let mut rests = file.text.split(STATUS_SETTER).skip(1);
        rests.any(|rest| {
            rest.split_once(')')
                .is_some_and(|(_, after)| after.trim_start().starts_with('{'))
        })
    });
    let (mut text, mut is_wanted) = (String::new(), true);
    for line in include_str!("typed_ffi.h").split_inclusive('\n') {
        match line.trim_end().strip_prefix("//if ") {
            Some("status") => is_wanted = uses(STATUS_SETTER) && !defines_setter,
            Some("typed_ffi_wrap") => {
                is_wanted = uses("typed_ffi_wrap") || uses("typed_ffi_handler")
            }
            Some(name) => is_wanted = uses(name),
            None if line == "//end\n" => is_wanted = true,
            None if is_wanted => text += line,
            None => {}
        }
    }
    text
}
