//! Turns a kernel's source into code for one architecture, through a cache.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::nvrtc::Nvrtc;
use super::ptx::{self, Parameter};
use super::{Code, CudaKernel};
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::files;
use crate::support::memo;
use crate::worker;

const MOST_ERRORS: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct Image {
    /// A cubin, or PTX that ends in a NUL.
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// As the code spells it.
    pub entry: String,
    pub parameters: Vec<Parameter>,
}

pub fn image(kernel: &CudaKernel, architecture: &str) -> Result<Image> {
    let (Code::Cuda { path, .. } | Code::Ptx(path)) = &kernel.code;
    let text = std::fs::read_to_string(path).map_err(|error| files::cannot_read(path, &error))?;
    let text = text.trim_start_matches('\u{feff}');
    let Code::Cuda { options, .. } = &kernel.code else {
        return describe([text.as_bytes(), b"\0"].concat(), text, &kernel.entry);
    };
    let nvrtc = Nvrtc::load()?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut folders = vec![folder.to_owned()];
    folders.extend(
        options
            .iter()
            .filter_map(|option| Some(folder.join(option.strip_prefix("-I")?))),
    );
    let includes = folders
        .iter()
        .chain(nvrtc.include_folders())
        .map(|folder| format!("-I{}", folder.display()));
    let mut all: Vec<String> = includes
        .chain(
            options
                .iter()
                .filter(|option| !option.starts_with("-I"))
                .cloned(),
        )
        .collect();
    if !options
        .iter()
        .any(|option| option.starts_with("-arch") || option.starts_with("--gpu-architecture"))
    {
        all.push(format!("--gpu-architecture={architecture}"));
    }

    let inputs = (
        nvrtc.version(),
        &kernel.entry,
        &all,
        text,
        headers(text, &folders),
    );
    memo::remembered("kernel-1", &format!("{inputs:?}"), || {
        worker::stage(format!("compiling {}", path.display()));
        let compiled = nvrtc
            .compile(text, path, &kernel.entry, &all)?
            .map_err(|log| explain(&log, path, &kernel.entry))?;
        let code = if compiled.cubin.is_empty() {
            [compiled.ptx.as_bytes(), b"\0"].concat()
        } else {
            compiled.cubin
        };
        describe(code, &compiled.ptx, &compiled.entry)
    })
}

fn describe(code: Vec<u8>, ptx: &str, entry: &str) -> Result<Image> {
    let entries = ptx::entries(ptx);
    let names: Vec<&str> = entries.iter().map(|(name, _)| &**name).collect();
    let (entry, parameters) = entries
        .iter()
        .find(|(name, _)| name == entry)
        .cloned()
        .ok_or_else(|| {
            let help = match names.is_empty() {
                true => "it has no `.entry` at all".to_owned(),
                false => format!("set `entry` to one of {}", names.join(", ")),
            };
            Error::input(format!("the PTX has no kernel `{entry}`"))
                .with_help(help)
                .suggesting(entry, names)
        })?;
    Ok(Image {
        code,
        entry,
        parameters,
    })
}

/// The user's own files that a source includes, however indirectly: a change in one must miss the
/// cache.
fn headers(text: &str, folders: &[PathBuf]) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    let mut pending = vec![(PathBuf::new(), text.to_owned())];
    while let Some((file, text)) = pending.pop() {
        let directives = text.lines().filter_map(|line| {
            line.trim_start()
                .strip_prefix('#')?
                .trim_start()
                .strip_prefix("include")
        });
        for name in directives.filter_map(|rest| rest.split(['"', '<', '>']).nth(1)) {
            let places = file
                .parent()
                .into_iter()
                .chain(folders.iter().map(PathBuf::as_path));
            for header in places
                .filter_map(|folder| folder.join(name).canonicalize().ok())
                .filter(|header| header.is_file())
            {
                if !found.contains_key(&header) {
                    let content =
                        String::from_utf8_lossy(&std::fs::read(&header).unwrap_or_default())
                            .into_owned();
                    found.insert(header.clone(), content.clone());
                    pending.push((header, content));
                }
            }
        }
    }
    found
}

/// An error for each `file(line): error: message` of NVRTC's log.
fn explain(log: &str, path: &Path, entry: &str) -> Error {
    let lines: Vec<&str> = log.lines().collect();
    let located = |(index, line): (usize, &&str)| {
        let (place, rest) = line.split_once("): ")?;
        let (severity, message) = rest.split_once(": ")?;
        if !severity.contains("error") {
            return None;
        }
        let (file, number) = place.rsplit_once('(')?;
        if file.starts_with("__nv_name_map") {
            let error = Error::input(format!(
                "{} has no `__global__` function `{entry}`: {message}",
                path.display()
            ));
            return Some(error.with_help(
                "set `entry` to the kernel's name, with any namespace and template arguments",
            ));
        }
        let source = Source::from_text(file, std::fs::read_to_string(file).ok()?);
        let text = source.text().ok()?;
        let line = text
            .lines()
            .nth(number.parse::<usize>().ok()?.checked_sub(1)?)?;
        let start =
            line.as_ptr().addr() - text.as_ptr().addr() + line.len() - line.trim_start().len();
        // The log shows the line with another indentation, and a caret under it.
        let indent = |text: &str| text.len() - text.trim_start().len();
        let column = match lines.get(index + 1..index + 3) {
            Some([shown, caret]) if caret.trim() == "^" && shown.trim() == line.trim() => {
                indent(caret).saturating_sub(indent(shown))
            }
            _ => 0,
        };
        Some(
            Error::input(message)
                .with_label(start + column..start + column + 1, "here")
                .in_source(&source),
        )
    };
    let errors = lines
        .iter()
        .enumerate()
        .filter_map(located)
        .take(MOST_ERRORS);
    Error::all(errors).err().unwrap_or_else(|| {
        Error::input(format!(
            "{} does not compile: {}",
            path.display(),
            log.trim()
        ))
    })
}

#[test]
fn compile_errors_point_into_the_source() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("k.cu");
    std::fs::write(&path, "__global__ void k(float* x) {\n  x[0] = y;\n}\n").unwrap();
    let log = format!(
        "{}(2): error: identifier \"y\" is undefined\n    x[0] = y;\n           ^\n\n1 error \
         detected",
        path.display()
    );
    let error = explain(&log, &path, "k");
    let place = error.place().unwrap();
    assert_eq!(
        (error.message(), place.line, place.column),
        ("identifier \"y\" is undefined", 2, 10)
    );
}
