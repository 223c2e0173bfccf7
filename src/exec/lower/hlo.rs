//! Lowers HLO.

use super::{DISABLED_PASSES, Lowering, host_transfers, optimized, shardings};
use crate::backends::{
    CodeFormat, CompileOptions, Compiler, Description, Grid, Job, PluginSchema, XlaFlag,
};
use crate::hlo::proto::schema::Described;
use crate::hlo::proto::xla_hlo::{HloInstructionProto, HloModuleProto};
use crate::hlo::{self, CPU_COMPILER_MARK, Module, Opcode, Shape, Signature, shardy, verify};
use crate::passes::lowering;
use crate::stablehlo::{NEWER_THAN_PLUGIN, Version};
use crate::support::error::{Error, Result};

/// The StableHLO version from which on every XLA takes ids of 64 bits.
const LARGE_IDS_SINCE: Version = [1, 12, 0];
/// The StableHLO version from which on jaxlib's own conversion keeps donated parameters.
const KEEPS_DONATION_SINCE: Version = [1, 9, 0];

impl Lowering<'_> {
    pub(super) fn hlo(&mut self, module: &Module, reoptimize: bool) -> Result<Job> {
        let (compiler, grid) = (self.compiler, self.program.signature.grid);
        let mut module = module.clone();
        refuse_unknown_ops(&module, compiler)?;
        let is_verbatim = self.program.is_verbatim;
        if !is_verbatim
            && let Some(reason) = optimized::reason_to_undo(&module, compiler, reoptimize)
        {
            lowering::unoptimize(&mut module)?;
            self.record(
                &module,
                &format!("undo the earlier compiler's passes, since {reason}"),
            )?;
        }
        let skips_passes = module.header.is_scheduled;
        if !is_verbatim {
            self.needs = self.kernels.prepare_hlo(&mut module, compiler)?;
        }
        if !self.needs.is_empty() {
            self.record(&module, &self.calls_step())?;
        }
        if !self.program.signature.channels.is_empty() {
            host_transfers::replace(&mut module, grid)?;
            self.record(&module, "serve transfers with the host from files")?;
        }
        if let Some(version) = compiler.stablehlo_version
            && lowering::expand_newer_ops(&mut module, version)?
        {
            self.record(&module, "write ops that the compiler lacks with older ones")?;
        }
        // That conversion is part of our way to any jaxlib, so its faults are ours to avoid.
        let is_converted = compiler.compiler == Compiler::Jaxlib && !skips_passes;
        if is_converted && lowering::avoid_conversion_faults(&mut module)? {
            self.record(
                &module,
                "rewrite ops that jaxlib converts to StableHLO wrongly",
            )?;
        }
        if grid.partitions > 1 && !grid.is_per_partition && shardy::is_beyond_gspmd(&module) {
            let why = "only Shardy takes these shardings";
            return self.as_stablehlo(&module, CompileOptions::new(grid), why);
        }
        if shardings::spell_out(&mut module, grid.is_per_partition && !is_verbatim)? {
            self.record(&module, "list the devices of shardings and replica groups")?;
        }
        if self.needs_whole_results() && !skips_passes {
            shardings::replicate_results(&mut module);
            let step = "gather the results, since jaxlib cannot hold sharded results of replicas";
            self.record(&module, step)?;
        }
        let header = &module.header;
        let mut options = CompileOptions {
            alias_passthrough_params: header.alias_passthrough_params,
            propagate_to_parameters: header.allow_spmd_sharding_propagation_to_parameters.clone(),
            propagate_to_output: header.allow_spmd_sharding_propagation_to_output.clone(),
            skips_passes,
            layouts: special_layouts(&module, grid),
            ..CompileOptions::new(grid)
        };
        choose_partitioner(&module, &mut options, compiler);
        if self.program.keeps_barriers && compiler.is_xla_cpu() {
            // Some releases drop barriers before they optimize, and none can make one kernel of a
            // loop that still has them.
            let passes = "cse_barrier_expander,small-while-loop-hoisting";
            options.flags.push(XlaFlag::new(DISABLED_PASSES, passes));
        }
        let donates = !header.aliases.is_empty() || !header.donors.is_empty();
        if is_converted && donates && compiler.is_older_than(KEEPS_DONATION_SINCE) {
            return self.as_stablehlo(
                &module,
                options,
                "this jaxlib's own conversion forgets donations",
            );
        }
        if is_converted {
            self.steps.push(
                "let jaxlib convert it to StableHLO, which is all that it compiles".to_owned(),
            );
        }
        encode(module, options, compiler)
    }

    fn record(&mut self, module: &Module, step: &str) -> Result<()> {
        self.steps.push(step.to_owned());
        verify_after(module, step)
    }

    fn as_stablehlo(&mut self, module: &Module, options: CompileOptions, why: &str) -> Result<Job> {
        self.steps
            .push(format!("convert to StableHLO, since {why}"));
        self.stablehlo_job(&crate::stablehlo::unchecked_from_hlo(module)?, options)
    }
}

/// A compiler may make wrong code of an invalid module, and say nothing.
pub(in crate::exec) fn verify_after(module: &Module, step: &str) -> Result<()> {
    let lenient = verify::Options {
        unknown_opcodes: true,
        ..Default::default()
    };
    Error::all(verify::verify_with(module, lenient)).map_err(|error| {
        error
            .context(format!(
                "xlatool made the module invalid in the step `{step}`"
            ))
            .with_code("lower::invalid")
            .with_help("this is a fault of xlatool; please report it with the module")
    })
}

fn encode(mut module: Module, options: CompileOptions, compiler: &Description) -> Result<Job> {
    if compiler.is_xla_cpu() {
        // It comes out with the optimized module, and tells later that this compiler made it.
        module.header.frontend_attributes.insert(
            CPU_COMPILER_MARK.into(),
            optimized::mark_of(compiler).into(),
        );
    }
    let code = match compiler.is_older_than(LARGE_IDS_SINCE) {
        true => hlo::proto::encode(&module)?,
        false => hlo::proto::encode_with_large_ids(&module)?,
    };
    refuse_dropped_fields(&code, &compiler.schema)?;
    Ok(Job {
        format: CodeFormat::Hlo,
        code,
        options,
    })
}

fn choose_partitioner(module: &Module, options: &mut CompileOptions, compiler: &Description) {
    const MESHES_IN_HLO: &str = "xla_enable_hlo_sharding_v3";
    options.uses_shardy = shardy::has_strings(module) && !options.grid.is_per_partition;
    if options.uses_shardy && compiler.schema.option(MESHES_IN_HLO).is_some() {
        options.flags.push(XlaFlag::new(MESHES_IN_HLO, "false"));
    }
    if options.grid.is_per_partition {
        match compiler.is_xla_cpu() && !options.skips_passes {
            // XLA's CPU compiler insists on a partitioner for several partitions, but lets it be
            // left out.
            true => options
                .flags
                .push(XlaFlag::new(DISABLED_PASSES, "spmd-partitioner")),
            false => options.uses_spmd = false,
        }
    }
}

/// The entry's layouts, if any is not what a plugin assumes. Partitioning would change their
/// shapes.
fn special_layouts(module: &Module, grid: Grid) -> Option<Signature> {
    let is_special = |shape: &Shape| {
        shape
            .layout()
            .is_some_and(|layout| !layout.is_row_major() || !layout.is_plain())
    };
    if grid.partitions != 1 && !grid.is_per_partition {
        return None;
    }
    let signature = module.header.entry_layout.as_ref()?;
    signature
        .parameters
        .iter()
        .chain(signature.result.leaves())
        .any(is_special)
        .then(|| signature.clone())
}

/// A compiler that is no newer than our table of ops knows none that we lack.
fn refuse_unknown_ops(module: &Module, compiler: &Description) -> Result<()> {
    if compiler
        .stablehlo_version
        .is_none_or(|version| version > crate::stablehlo::NEWEST)
    {
        return Ok(());
    }
    let unknown = module
        .instructions()
        .filter(|instruction| instruction.opcode == Opcode::Unknown);
    Error::all(
        unknown.map(|op| hlo::verify::unknown_opcode(op.opcode_name()).at(op.opcode_span(), "")),
    )
}

fn refuse_dropped_fields(module: &[u8], schema: &PluginSchema) -> Result<()> {
    /// Messages and fields that only describe a program, so that losing them changes no result.
    const DESCRIPTIONS: [&str; 6] = [
        "OpMetadata",
        "StackFrameIndexProto",
        "OriginalValue",
        "OriginalArray",
        "Statistic",
        "HloModuleProto.Profile",
    ];
    const DESCRIBING_FIELDS: [&str; 7] = [
        "stack_frame_index",
        "original_value_recovery_table",
        "device_type",
        "pjrt_id",
        "debug_attributes",
        "statistics_viz",
        "original_value",
    ];
    let field_name = |message: &str, number: u32| {
        let owner = [HloModuleProto::schema(), HloInstructionProto::schema()]
            .into_iter()
            .find(|owner| owner.name == message)?;
        Some(owner.field(number)?.name())
    };
    let matters = |&(message, number): &(&str, u32)| {
        !DESCRIPTIONS
            .iter()
            .any(|description| message.starts_with(description))
            && field_name(message, number).is_none_or(|name| !DESCRIBING_FIELDS.contains(&name))
    };
    let dropped: Vec<String> = schema
        .unknown_fields(module)
        .into_iter()
        .filter(matters)
        .map(|(message, number)| format!("{message} field {number}"))
        .collect();
    if dropped.is_empty() {
        return Ok(());
    }
    Err(Error::input(format!(
        "the module is newer than the compiler, which would silently ignore {}",
        dropped.join(", ")
    ))
    .with_code(NEWER_THAN_PLUGIN)
    .with_help("use a newer one, such as --device jax:cpu@0.12.2"))
}
