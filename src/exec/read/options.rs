//! What the user says about a program beyond its file.

use super::arguments::{Arguments, Positions};
use crate::backends::Port;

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
    /// The sizes of an export's named dimensions, which stand in for `shapes`.
    pub sizes: Vec<(String, u64)>,
    /// Their dimensions count where `shapes` is silent.
    pub arguments: Arguments,
}

impl ReadOptions {
    /// The dimensions that the user gave for each of these parameters.
    pub(super) fn dims_of(&self, parameters: &[Port], unused: &[usize]) -> Vec<Option<Vec<usize>>> {
        // What is wrong with the arrays is said when they are fed.
        let given = self.arguments.assign(parameters, unused).arrays;
        let mut dims = Vec::from_iter(given.into_iter().map(|array| array?.dims()));
        for (parameter, stated) in
            Positions::new(parameters, unused, self.shapes.len()).place(&self.shapes)
        {
            dims[parameter] = stated.clone().or(dims[parameter].take());
        }
        dims
    }
}
