//! A `__global__` function as a custom call's target, with no host code to write.

mod arguments;
mod compile;
mod expression;
mod nvrtc;
mod ptx;
mod timing;

use std::path::PathBuf;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::ffi::driver;
use super::ffi::frame::Frame;
use crate::backends;
use crate::support::error::{Error, Result};
pub use arguments::Argument;
use compile::Image;
pub use expression::Expression;
use expression::Scope;
pub use timing::{KernelTime, kernel_times};

/// What a manifest says.
#[derive(Clone, Debug)]
pub struct CudaKernel {
    pub code: Code,
    pub entry: String,
    /// One to three sizes each.
    pub grid: Vec<Expression>,
    pub block: Vec<Expression>,
    pub shared_bytes: Expression,
    /// `None` passes the operands, the results, and then the call's scalar attribute.
    pub arguments: Option<Vec<Argument>>,
}

#[derive(Clone, Debug)]
pub enum Code {
    Cuda { path: PathBuf, options: Vec<String> },
    Ptx(PathBuf),
}

pub struct Launcher {
    target: String,
    kernel: CudaKernel,
    /// For each architecture in this machine, such as `sm_90`.
    images: FxHashMap<String, Image>,
    /// The function in each context that has called it, and its image's architecture.
    loaded: Mutex<FxHashMap<usize, (driver::Function, String)>>,
}

impl Launcher {
    /// Compiles the kernel, so that its errors come before the program runs.
    pub fn new(target: &str, kernel: &CudaKernel) -> Result<Self> {
        let mut images = FxHashMap::default();
        for card in backends::cuda::driver()?.cards {
            if !images.contains_key(&card.architecture) {
                images.insert(
                    card.architecture.clone(),
                    compile::image(kernel, &card.architecture)?,
                );
            }
        }
        Ok(Self {
            target: target.to_owned(),
            kernel: kernel.clone(),
            images,
            loaded: Mutex::default(),
        })
    }

    pub fn launch(&self, frame: &Frame<'_>) -> Result<()> {
        self.try_launch(frame)
            .map_err(|error| error.context(&self.target))
    }

    fn try_launch(&self, frame: &Frame<'_>) -> Result<()> {
        let scope = Scope::of(frame);
        let sizes = |key: &str, expressions: &[Expression]| -> Result<[u32; 3]> {
            let mut sizes = [1; 3];
            for (size, expression) in sizes.iter_mut().zip(expressions) {
                *size = expression
                    .size(&scope)
                    .map_err(|error| error.context(format!("in `{key}`")))?;
            }
            Ok(sizes)
        };
        let grid = sizes("grid", &self.kernel.grid)?;
        let block = sizes("block", &self.kernel.block)?;
        let shared_bytes = self
            .kernel
            .shared_bytes
            .size(&scope)
            .map_err(|error| error.context("in `shared_bytes`"))?;
        let stream = frame.stream()?;
        let (function, image) = self.function(&stream)?;
        let mut values =
            arguments::values(self.kernel.arguments.as_deref(), &image.parameters, &scope)?;
        // Empty arrays give an empty grid, which CUDA would refuse.
        if grid.contains(&0) {
            return Ok(());
        }
        timing::measure(&self.target, &stream, || {
            stream.launch(function, grid, block, shared_bytes, &mut values)
        })
        .map_err(|error| {
            error.context(format!(
                "cannot launch a grid of {grid:?} blocks of {block:?} threads with {shared_bytes} \
                 shared bytes"
            ))
        })
    }

    fn function(&self, stream: &driver::Stream) -> Result<(driver::Function, &Image)> {
        let mut loaded = self
            .loaded
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        let image = |architecture: &str| {
            self.images.get(architecture).ok_or_else(|| {
                Error::environment(format!("the kernel was not compiled for {architecture}"))
            })
        };
        if let Some((function, architecture)) = loaded.get(&stream.context()) {
            return Ok((*function, image(architecture)?));
        }
        let architecture = stream.architecture()?;
        let found = image(&architecture)?;
        let (Code::Cuda { path, .. } | Code::Ptx(path)) = &self.kernel.code;
        let function = stream
            .load(&found.code, &found.entry)
            .map_err(|error| error.context(path.display()))?;
        loaded.insert(stream.context(), (function, architecture));
        Ok((function, found))
    }
}
