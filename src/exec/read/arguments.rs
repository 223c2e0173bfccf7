//! The arrays that the user gives, and which parameter each is for.

use crate::backends::Port;
use crate::support::error::{Error, Result, clip};
use crate::tensor::{self, Archive, ArrayName, InputSpec, NamedSpec, StoredArray};

#[derive(Clone, Debug, Default)]
pub struct Arguments {
    specs: Vec<NamedSpec>,
    archives: Vec<Archive>,
}

#[derive(Clone, Copy)]
pub(in crate::exec) enum Given<'a> {
    Spec(&'a InputSpec),
    Stored(&'a Archive, &'a StoredArray),
}

pub(in crate::exec) struct Assignment<'a> {
    /// One for each parameter.
    pub arrays: Vec<Option<Given<'a>>>,
    /// The keys of each archive that no parameter takes.
    pub spare: Vec<(&'a Archive, Vec<String>)>,
    /// They wait until the arrays are fed: a chain's first module sees the arguments of all.
    pub problems: Vec<Error>,
}

impl Arguments {
    /// Reads the files of `specs`, so that a missing one is known before any work.
    pub fn new(specs: Vec<NamedSpec>, archives: Vec<Archive>) -> Result<Self> {
        for each in &specs {
            each.spec.dims()?;
        }
        Ok(Self { specs, archives })
    }

    pub fn is_empty(&self) -> bool {
        self.specs.is_empty() && self.archives.is_empty()
    }

    /// Whether any array comes from a file.
    pub fn has_files(&self) -> bool {
        !self.archives.is_empty() || self.specs.iter().any(|each| each.spec.file().is_some())
    }

    /// Whether the user chose any array's values.
    pub fn has_values(&self) -> bool {
        !self.archives.is_empty() || self.specs.iter().any(|each| !each.spec.is_random())
    }

    /// Whether any array finds its parameter by name.
    pub fn has_names(&self) -> bool {
        !self.archives.is_empty() || self.specs.iter().any(|each| each.name.is_some())
    }

    /// A named spec comes first, then the archives, and bare specs take the parameters that are left.
    /// `unused` has the places of the arguments that JAX dropped.
    pub(in crate::exec) fn assign(&self, parameters: &[Port], unused: &[usize]) -> Assignment<'_> {
        let mut assignment = Assignment {
            arrays: vec![None; parameters.len()],
            spare: Vec::new(),
            problems: Vec::new(),
        };
        let mut bare = Vec::new();
        for NamedSpec { name, spec } in &self.specs {
            match name {
                Some(name) => assignment.add_named(name, spec, parameters),
                None => bare.push(spec),
            }
        }
        for archive in &self.archives {
            assignment.add_archive(archive, parameters, unused);
        }
        assignment.add_bare(&bare, parameters, unused);
        assignment
    }
}

impl Given<'_> {
    pub fn dims(self) -> Option<Vec<usize>> {
        match self {
            Self::Spec(spec) => spec.dims().ok().flatten(),
            Self::Stored(_, array) => Some(array.dims().to_vec()),
        }
    }
}

impl<'a> Assignment<'a> {
    fn add_named(&mut self, name: &str, spec: &'a InputSpec, parameters: &[Port]) {
        let names: Vec<ArrayName<'_>> = parameters.iter().map(Port::names).collect();
        let Some(index) = tensor::position_of(name, &names) else {
            let known = names.iter().map(|name| name.jax.unwrap_or(name.own));
            let error = Error::usage(format!(
                "--input: `{name}` is not the name of one parameter"
            ))
            .with_help(format!(
                "the parameters are {}",
                describe(parameters.iter())
            ))
            .suggesting(name, known);
            return self.problems.push(error);
        };
        if self.arrays[index].replace(Given::Spec(spec)).is_some() {
            let message = format!("--input gives `{}` twice", names[index]);
            self.problems.push(Error::usage(message));
        }
    }

    fn add_archive(&mut self, archive: &'a Archive, parameters: &[Port], unused: &[usize]) {
        let positions = Positions::for_archive(parameters, unused, archive);
        let found = match archive.arrange(&positions.names(parameters), "parameter") {
            Ok(found) => found,
            Err(error) => return self.problems.push(error),
        };
        for (index, array) in positions.place(found.arrays) {
            match (self.arrays[index], array) {
                (None, Some(array)) => self.arrays[index] = Some(Given::Stored(archive, array)),
                (Some(Given::Stored(earlier, _)), Some(_)) => {
                    let name = parameters[index].names();
                    let (first, second) = (earlier.name(), archive.name());
                    let error = Error::input(format!("both {first} and {second} hold `{name}`"));
                    let help = format!("choose one with --input \"{name}=@FILE:KEY\"");
                    self.problems.push(error.with_help(help));
                }
                _ => {}
            }
        }
        if !found.strays.is_empty() {
            self.spare.push((archive, found.strays));
        }
    }

    fn add_bare(&mut self, specs: &[&'a InputSpec], parameters: &[Port], unused: &[usize]) {
        let is_first = self.arrays.iter().all(Option::is_none);
        // Only a list of all the function's arguments has the dropped ones in it.
        let unused = if is_first { unused } else { &[] };
        let mut left: Vec<usize> = (0..parameters.len())
            .filter(|&index| self.arrays[index].is_none() && !parameters[index].is_token())
            .collect();
        let is_argument = |index: &usize| !parameters[*index].is_jax_constant;
        if specs.len() <= left.iter().copied().filter(is_argument).count() + unused.len() {
            left.retain(is_argument);
        }
        let positions = Positions::with_dropped(&left, unused);
        for (index, &spec) in positions.place(specs) {
            self.arrays[index] = Some(Given::Spec(spec));
        }
        let (given, taken) = (specs.len(), positions.0.len());
        if given <= taken {
            return;
        }
        let listed = describe(left.iter().map(|&index| &parameters[index]));
        let (takes, help) = if !is_first {
            (
                "has left for them",
                "a bare --input fills a parameter that has no array yet; --input NAME=SPEC \
                 replaces one",
            )
        } else if parameters.iter().any(|port| port.jax_name.is_some()) {
            (
                "takes",
                "JAX drops the arguments that a function does not use: give one --input for each \
                 of these",
            )
        } else {
            (
                "takes",
                "give one --input for each array, with tuples flattened",
            )
        };
        let message =
            format!("{given} inputs were given, and the module {takes} {taken}: ({listed})");
        self.problems.push(Error::usage(message).with_help(help));
    }
}

/// Names and types, for a message.
pub(in crate::exec) fn describe<'p>(parameters: impl Iterator<Item = &'p Port>) -> String {
    let each = parameters.map(|port| format!("{}: {}", port.names(), port.ty()));
    clip(&each.collect::<Vec<_>>().join(", "), 600)
}

/// For each place in the user's list of arrays, its parameter; `None` for an argument that JAX
/// dropped.
pub(super) struct Positions(Vec<Option<usize>>);

impl Positions {
    /// Tokens have no place. Nor have JAX's constants, when `given` arrays are just the function's
    /// arguments.
    pub fn new(parameters: &[Port], unused: &[usize], given: usize) -> Self {
        let arrays = || (0..parameters.len()).filter(|&index| !parameters[index].is_token());
        let arguments = || arrays().filter(|&index| !parameters[index].is_jax_constant);
        let places: Vec<usize> = match given == arguments().count() + unused.len() {
            true => arguments().collect(),
            false => arrays().collect(),
        };
        Self::with_dropped(&places, unused)
    }

    fn with_dropped(parameters: &[usize], unused: &[usize]) -> Self {
        let mut places: Vec<Option<usize>> = parameters.iter().copied().map(Some).collect();
        for &position in unused {
            places.insert(position.min(places.len()), None);
        }
        Self(places)
    }

    /// A file may name the constants among its arrays, however many it has.
    fn for_archive(parameters: &[Port], unused: &[usize], archive: &Archive) -> Self {
        let constants: Vec<ArrayName<'_>> = parameters
            .iter()
            .filter(|port| port.is_jax_constant)
            .map(Port::names)
            .collect();
        let names_constant = archive
            .arrays()
            .any(|(key, _)| tensor::position_of(key, &constants).is_some());
        let given = if names_constant {
            usize::MAX
        } else {
            archive.arrays().count()
        };
        Self::new(parameters, unused, given)
    }

    fn names<'p>(&self, parameters: &'p [Port]) -> Vec<ArrayName<'p>> {
        let name = |place: &Option<usize>| place.map(|index| parameters[index].names());
        self.0
            .iter()
            .map(|place| name(place).unwrap_or_default())
            .collect()
    }

    /// Each item of the user's list with its parameter's index.
    pub fn place<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = (usize, T)> {
        self.0
            .iter()
            .zip(items)
            .filter_map(|(place, item)| Some(((*place)?, item)))
    }
}
