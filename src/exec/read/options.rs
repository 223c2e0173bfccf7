//! What the user says about a program beyond its file, and which parameter each given array is for.

use crate::backends::Port;
use crate::tensor::{Archive, ArrayName};

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub replicas: Option<usize>,
    pub partitions: Option<usize>,
    pub fill_elided: bool,
    pub seed: u64,
    /// The platforms of a multi-platform export whose file does not list them.
    pub export_platforms: Vec<String>,
    /// The device's platform as JAX names it: `cpu`, `cuda` or `rocm`.
    pub platform: &'static str,
    /// For each argument its dimensions, where they are known. They fix symbolic and bounded ones.
    pub shapes: Vec<Option<Vec<usize>>>,
    /// The file of arguments, whose dimensions count where `shapes` is silent.
    pub archive: Option<Archive>,
}

impl ReadOptions {
    /// The dimensions that the user gave for each of these parameters.
    pub(super) fn dims_of(&self, parameters: &[Port], unused: &[usize]) -> Vec<Option<Vec<usize>>> {
        let mut dims = vec![None; parameters.len()];
        if let Some(archive) = &self.archive {
            let positions = Positions::for_archive(parameters, unused, archive);
            // What is wrong with the file is said when its arrays are fed.
            let arrays = archive
                .arrange(&positions.names(parameters), "parameter")
                .map(|found| found.arrays);
            for (parameter, array) in positions.place(arrays.unwrap_or_default()) {
                dims[parameter] = array.map(|array| array.dims().to_vec());
            }
        }
        for (parameter, stated) in
            Positions::new(parameters, unused, self.shapes.len()).place(&self.shapes)
        {
            dims[parameter] = stated.clone().or(dims[parameter].take());
        }
        dims
    }
}

/// For each place in the user's list of arrays, its parameter; `None` for an argument that JAX
/// dropped.
pub(in crate::exec) struct Positions(Vec<Option<usize>>);

impl Positions {
    /// Tokens have no place. Nor have JAX's constants, when `given` arrays are just the function's
    /// arguments.
    pub fn new(parameters: &[Port], unused: &[usize], given: usize) -> Self {
        let arrays = || (0..parameters.len()).filter(|&index| !parameters[index].is_token());
        let arguments = || arrays().filter(|&index| !parameters[index].is_jax_constant);
        let mut places: Vec<Option<usize>> = match given == arguments().count() + unused.len() {
            true => arguments().map(Some).collect(),
            false => arrays().map(Some).collect(),
        };
        unused
            .iter()
            .for_each(|&position| places.insert(position.min(places.len()), None));
        Self(places)
    }

    /// A file may name the constants among its arrays, however many it has.
    pub fn for_archive(parameters: &[Port], unused: &[usize], archive: &Archive) -> Self {
        let constants: Vec<&Port> = parameters
            .iter()
            .filter(|port| port.is_jax_constant)
            .collect();
        let names_constant = archive
            .arrays()
            .any(|(key, _)| constants.iter().any(|port| port.name == key));
        Self::new(
            parameters,
            unused,
            if names_constant {
                usize::MAX
            } else {
                archive.arrays().count()
            },
        )
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn names<'p>(&self, parameters: &'p [Port]) -> Vec<ArrayName<'p>> {
        self.0
            .iter()
            .map(|place| {
                place
                    .map(|index| parameters[index].names())
                    .unwrap_or_default()
            })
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
