//! The MLIR library through melior. Nothing is freed: the worker's exit frees all of MLIR at once.

mod copy;
mod jump_table;
mod raw;

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use melior::ir::operation::{OperationLike, WalkOrder, WalkResult};
use melior::pass::PassManager;

use super::diagnostics::Diagnostic;
use super::library::{Library, WalkedOp};
use crate::stablehlo::input::Input;
use crate::stablehlo::tree::MlirModule;
use crate::support::error::Result;

pub struct Context {
    context: &'static melior::Context,
    errors: Rc<RefCell<Vec<Diagnostic>>>,
}

pub struct Passes(PassManager<'static>);

pub struct Module {
    context: &'static melior::Context,
    module: ManuallyDrop<melior::ir::Module<'static>>,
}

impl Context {
    pub fn new(library: Library) -> Result<Self> {
        let context = Box::leak(Box::new(jump_table::context(&library)?));
        context.set_allow_unregistered_dialects(true);
        let errors = Rc::new(RefCell::new(Vec::new()));
        let shared = Rc::clone(&errors);
        raw::on_error(context, move |error| shared.borrow_mut().push(error));
        Ok(Self { context, errors })
    }

    /// All that MLIR has reported since the last call.
    pub fn take_errors(&self) -> Vec<Diagnostic> {
        self.errors.take()
    }

    /// Parses and verifies text or bytecode.
    pub fn parse(&self, bytes: &[u8]) -> Option<Module> {
        Some(Module {
            context: self.context,
            module: ManuallyDrop::new(raw::parse(self.context, bytes)?),
        })
    }

    /// The passes of a textual pipeline, or MLIR's complaint.
    pub fn passes(&self, pipeline: &str) -> Result<Passes, String> {
        let manager = PassManager::new(self.context);
        raw::add_pipeline(&manager, pipeline)?;
        Ok(Passes(manager))
    }
}

impl Module {
    /// Says whether every pass succeeded.
    pub fn run(&mut self, passes: &Passes) -> bool {
        passes.0.run(&mut self.module).is_ok()
    }

    pub fn text(&self, with_locations: bool) -> String {
        raw::module_text(&self.module, with_locations)
    }

    /// `None` when the format `version` cannot hold the module.
    pub fn bytecode(&self, version: i64) -> Option<Vec<u8>> {
        raw::bytecode(&self.module, version)
    }

    pub fn to_tree(&self, input: &Input) -> Result<MlirModule> {
        copy::copy(&self.module, input)
    }

    /// Visits each op, and then the ops inside it if `visit` returns true.
    pub fn walk(&self, visit: &mut dyn FnMut(WalkedOp) -> bool) {
        self.module.as_operation().walk(WalkOrder::PreOrder, |op| {
            let name = raw::identifier_text(op.name());
            let parent = op.parent_operation();
            let goes_inside = visit(WalkedOp {
                is_registered: self.context.is_registered_operation(&name),
                name,
                position: raw::position(op.location()),
                is_top_level: parent.is_some_and(|parent| parent.parent_operation().is_none()),
                has_results: op.result_count() > 0,
            });
            match goes_inside {
                true => WalkResult::Advance,
                false => WalkResult::Skip,
            }
        });
    }
}
