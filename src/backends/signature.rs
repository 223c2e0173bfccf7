//! A program from the outside: the arrays that it takes and gives, and the devices that it spans.
//!
//! Invariant: stored executables hold these, so a new field has a default.

use serde::{Deserialize, Serialize};

use crate::hlo::{ElementType, Shape};
use crate::support::error::{Error, Result};
use crate::tensor::{ArrayName, ArrayType, Tensor};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProgramSignature {
    pub name: String,
    pub parameters: Vec<Port>,
    pub results: Vec<Port>,
    pub grid: Grid,
    /// The names of its channels to and from the host.
    pub channels: Vec<String>,
}

/// A parameter or a result, without the leading axes of its [`Grid`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub element: ElementType,
    pub dims: Vec<usize>,
    /// Such as `p['w']` or `result['loss']`.
    #[serde(default)]
    pub jax_name: Option<String>,
    /// JAX made a parameter of a constant, whose values the module lacks.
    #[serde(default)]
    pub is_jax_constant: bool,
    /// For a whole array of a program that is partitioned already: how it is split, as HLO prints
    /// it.
    #[serde(default)]
    pub whole_sharding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    pub replicas: usize,
    pub partitions: usize,
    /// The module is one partition's program already, so its arrays have a leading partition axis.
    pub is_per_partition: bool,
}

impl Port {
    pub fn new(name: String, element: ElementType, dims: Vec<usize>) -> Self {
        Self {
            name,
            element,
            dims,
            jax_name: None,
            is_jax_constant: false,
            whole_sharding: None,
        }
    }

    pub fn of_shape(name: &str, shape: &Shape) -> Self {
        Self::new(name.to_owned(), shape.element_type(), shape.sizes())
    }

    pub fn is_token(&self) -> bool {
        self.element == ElementType::Token
    }

    pub fn names(&self) -> ArrayName<'_> {
        ArrayName {
            own: &self.name,
            jax: self.jax_name.as_deref(),
        }
    }

    /// The program's grid as this array sees it.
    pub fn grid(&self, grid: Grid) -> Grid {
        Grid {
            is_per_partition: grid.is_per_partition && self.whole_sharding.is_none(),
            ..grid
        }
    }

    /// The array that the user gives or gets.
    pub fn whole(&self, grid: Grid) -> Self {
        let leading = if self.is_token() {
            Vec::new()
        } else {
            self.grid(grid).leading_axes()
        };
        Self {
            dims: [leading, self.dims.clone()].concat(),
            ..self.clone()
        }
    }

    pub fn ty(&self) -> ArrayType<'_> {
        ArrayType(self.element, &self.dims)
    }

    /// Saturates.
    pub fn bytes(&self) -> u64 {
        self.dims
            .iter()
            .fold(self.element.byte_width() as u64, |bytes, &size| {
                bytes.saturating_mul(size as u64)
            })
    }
}

impl ProgramSignature {
    /// Refuses an array that a parameter cannot take.
    pub(super) fn check_argument(&self, port: &Port, given: &Tensor) -> Result<()> {
        let wanted = port.whole(self.grid);
        if given.ty() == wanted.ty() {
            return Ok(());
        }
        Err(Error::input(format!(
            "`{}` of {} takes {}, not {}",
            port.names(),
            self.name,
            wanted.ty(),
            given.ty()
        )))
    }
}

impl Grid {
    pub const SINGLE: Self = Self {
        replicas: 1,
        partitions: 1,
        is_per_partition: false,
    };

    pub fn new(replicas: usize, partitions: usize) -> Result<Self> {
        /// Each one on the CPU is a thread.
        const MOST_DEVICES: usize = 4096;
        if !(1..=MOST_DEVICES).contains(&replicas.saturating_mul(partitions)) {
            return Err(Error::input(format!(
                "cannot run {replicas} replicas of {partitions} partitions"
            ))
            .with_help(format!(
                "a run spans 1 to {MOST_DEVICES} devices; --replicas and --partitions override \
                 the module"
            )));
        }
        Ok(Self {
            replicas,
            partitions,
            is_per_partition: false,
        })
    }

    pub fn devices(self) -> usize {
        self.replicas * self.partitions
    }

    pub(super) fn leading_axes(self) -> Vec<usize> {
        let axes = [
            (self.replicas > 1, self.replicas),
            (self.is_per_partition, self.partitions),
        ];
        axes.into_iter()
            .filter_map(|(present, size)| present.then_some(size))
            .collect()
    }
}
