//! What a module records for people and debuggers. None of it changes a result.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{LogMode, Module, Real, UnknownAttribute};

/// Where an instruction came from. Zero and the empty string mean "not said".
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Metadata {
    pub op_type: String,
    pub op_name: String,
    pub source_file: String,
    pub source_line: i32,
    pub source_end_line: i32,
    pub source_column: i32,
    pub source_end_column: i32,
    /// Counts from 1 into [`StackFrames::frames`].
    pub stack_frame_id: i32,
    pub profile_types: Vec<i64>,
    pub deduplicated_name: String,
    pub scheduling_name: String,
    pub payload: Option<Vec<u8>>,
    pub unknown: Vec<UnknownAttribute>,
}

/// The tables behind [`Metadata::stack_frame_id`]. Every id counts from 1, and 0 means none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StackFrames {
    pub file_names: Vec<String>,
    pub function_names: Vec<String>,
    pub locations: Vec<FileLocation>,
    pub frames: Vec<StackFrame>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileLocation {
    pub file_name_id: i32,
    pub function_name_id: i32,
    pub line: i32,
    pub end_line: i32,
    pub column: i32,
    pub end_column: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StackFrame {
    pub location_id: i32,
    pub parent_id: i32,
}

impl StackFrames {
    /// What an instruction records once it stands in the place of the call that it was under.
    pub fn inlined(&self, inner: &Metadata, call: &Metadata) -> Metadata {
        let is_users = |of| (self.source_of(of)).is_some_and(|(file, _)| is_users_file(file));
        let keeps_line = is_users(inner) || (self.source_of(inner).is_some() && !is_users(call));
        let line = if keeps_line { inner } else { call };
        Metadata {
            op_name: match &*inner.op_name {
                "" => call.op_name.clone(),
                name => nested_op_name(&call.op_name, name).into_owned(),
            },
            source_file: line.source_file.clone(),
            source_line: line.source_line,
            source_end_line: line.source_end_line,
            source_column: line.source_column,
            source_end_column: line.source_end_column,
            stack_frame_id: line.stack_frame_id,
            ..inner.clone()
        }
    }

    /// The file and line of the user's code that made an instruction: the innermost frame outside
    /// of installed packages, where there is one.
    pub fn source_of<'a>(&'a self, metadata: &'a Metadata) -> Option<(&'a str, i32)> {
        fn row<T>(table: &[T], id: i32) -> Option<&T> {
            table.get(usize::try_from(id).ok()?.checked_sub(1)?)
        }
        /// Python's own limit, which also ends a circle in a damaged table.
        const DEEPEST: usize = 1000;
        let innermost = row(&self.frames, metadata.stack_frame_id);
        let frames = std::iter::successors(innermost, |frame| row(&self.frames, frame.parent_id));
        let place = |frame: &StackFrame| {
            let location = row(&self.locations, frame.location_id)?;
            Some((
                row(&self.file_names, location.file_name_id)?.as_str(),
                location.line,
            ))
        };
        let stated = (!metadata.source_file.is_empty())
            .then_some((&*metadata.source_file, metadata.source_line));
        users_place(
            stated
                .into_iter()
                .chain(frames.take(DEEPEST).filter_map(place)),
        )
    }
}

/// Of a stack's files and lines, innermost first, the first outside of installed packages. Else the
/// innermost.
pub fn users_place<'a>(
    places: impl Iterator<Item = (&'a str, i32)> + Clone,
) -> Option<(&'a str, i32)> {
    // MLIR gives an op without a location its place in the text, under one of these names.
    let mut places = places.filter(|(file, _)| !matches!(*file, "" | "-"));
    places
        .clone()
        .find(|(file, _)| is_users_file(file))
        .or_else(|| places.next())
}

/// Whether a source file lies outside of installed packages and of Python itself.
pub fn is_users_file(file: &str) -> bool {
    const INSTALLED: [&str; 5] = [
        "site-packages/",
        "site-packages\\",
        "dist-packages/",
        "/lib/python3",
        "/jax/_src/",
    ];
    !file.starts_with("<frozen") && !INSTALLED.iter().any(|part| file.contains(part))
}

/// The whole name of an op inside a call or a loop named `outer`. JAX names the ops of an inner `jit`
/// from that function on, and all others from the outermost function.
pub fn nested_op_name<'a>(outer: &str, inner: &'a str) -> Cow<'a, str> {
    let is_start =
        |part: &str| (inner.strip_prefix(part)).is_some_and(|rest| rest.starts_with('/'));
    if outer.is_empty() || outer.split('/').next().is_some_and(is_start) {
        return inner.into();
    }
    // A loop's own name starts the names in its body.
    let mut slashes = outer.match_indices('/').map(|(at, _)| at);
    let end = slashes.find(|&at| is_start(&outer[at + 1..]));
    format!("{}/{inner}", &outer[..end.unwrap_or(outer.len())]).into()
}

/// Figures that a graph viewer can colour an instruction by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Statistics {
    pub shown: i64,
    pub values: Vec<(String, Real)>,
}

/// A value of the module as it was before optimization. An empty name means none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct OriginalArray {
    pub instruction: String,
    pub index: Vec<i64>,
}

/// Which original value each part of a result holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// By shape index, in pre-order.
    pub leaves: Vec<(Vec<i64>, OriginalArray)>,
    pub is_synthetic_call: bool,
    pub call_hierarchy: Option<String>,
}

/// How to get back an original value that optimization replaced.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub old: OriginalArray,
    pub new: OriginalArray,
    pub module: Option<Module>,
}

/// A request to log an original value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugLog {
    pub mode: LogMode,
    pub callback_id: i64,
    pub op_id: i64,
    pub partitioned: bool,
}
