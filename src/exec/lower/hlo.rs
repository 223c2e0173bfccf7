//! Lowers HLO.

use super::{DISABLED_PASSES, host_transfers, optimized, platform, shardings, stablehlo};
use crate::backends::{CodeFormat, CompileOptions, Description, Grid, Job, PluginSchema, XlaFlag};
use crate::customcall::{Kernels, Needs};
use crate::exec::read::Program;
use crate::hlo::proto::schema::Described;
use crate::hlo::proto::xla_hlo::{HloInstructionProto, HloModuleProto};
use crate::hlo::{self, CPU_COMPILER_MARK, Module, Opcode, Shape, Signature, shardy};
use crate::passes::lowering;
use crate::stablehlo::{NEWER_THAN_PLUGIN, Version};
use crate::support::error::{Error, Result};

/// The StableHLO version from which on every XLA takes ids of 64 bits.
const LARGE_IDS_SINCE: Version = [1, 12, 0];

pub(super) fn lower(
    module: &Module,
    program: &Program,
    compiler: &Description,
    kernels: &Kernels,
    reoptimize: bool,
) -> Result<(Job, Needs)> {
    let mut module = module.clone();
    let grid = program.outline.grid;
    refuse_unknown_ops(&module, compiler)?;
    let skips_passes = optimized::keep_or_undo(&mut module, compiler, reoptimize)?;
    let needs = kernels.prepare_hlo(&mut module, platform(compiler))?;
    host_transfers::replace(&mut module, grid)?;
    if grid.partitions > 1 && !grid.is_per_partition && shardy::is_beyond_gspmd(&module) {
        // Shardy takes these shardings only as StableHLO.
        let text = crate::stablehlo::unchecked_from_hlo(&module)?;
        return Ok((stablehlo::job(&text, grid, compiler)?, needs));
    }
    let header = &module.header;
    let options = CompileOptions {
        alias_passthrough_params: header.alias_passthrough_params,
        propagate_to_parameters: header.allow_spmd_sharding_propagation_to_parameters.clone(),
        propagate_to_output: header.allow_spmd_sharding_propagation_to_output.clone(),
        skips_passes,
        ..CompileOptions::new(grid)
    };
    Ok((job(module, options, compiler)?, needs))
}

/// For a module whose custom calls and entry are ready.
pub(super) fn job(
    mut module: Module,
    mut options: CompileOptions,
    compiler: &Description,
) -> Result<Job> {
    let grid = options.grid;
    if let Some(version) = compiler.stablehlo_version {
        lowering::expand_newer_ops(&mut module, version)?;
    }
    shardings::spell_out(&mut module, grid)?;
    if compiler.has_known_faults() && !options.skips_passes {
        let partitions = if grid.is_per_partition {
            1
        } else {
            grid.partitions
        };
        // First, because the remedies put barriers into the reducers that it looks for.
        lowering::speed_up(&mut module, partitions)?;
        lowering::avoid_faults(&mut module, partitions)?;
        options
            .flags
            .push(XlaFlag::new(DISABLED_PASSES, lowering::FAULTY_PASSES));
    }
    if compiler.is_xla_cpu() {
        // It comes out with the optimized module, and tells later that this compiler made it.
        module.header.frontend_attributes.insert(
            CPU_COMPILER_MARK.into(),
            optimized::mark_of(compiler).into(),
        );
    }
    choose_partitioner(&module, &mut options, compiler);
    options.layouts = special_layouts(&module, grid);
    let code = match compiler.stablehlo_version {
        Some(version) if version < LARGE_IDS_SINCE => hlo::proto::encode(&module)?,
        _ => hlo::proto::encode_with_large_ids(&module)?,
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
    let signature = module
        .header
        .entry_layout
        .as_ref()
        .filter(|_| grid.partitions == 1 || grid.is_per_partition)?;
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
        "the module is newer than the plugin, which would silently ignore {}",
        dropped.join(", ")
    ))
    .with_code(NEWER_THAN_PLUGIN)
    .with_help("use --device jax:cpu, or a newer plugin with --plugin"))
}
