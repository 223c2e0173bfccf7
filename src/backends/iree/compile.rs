//! StableHLO text to an IREE module.

use serde_bytes::ByteBuf;

use super::embedding::Compiler;
use super::{diagnostics, vmfb};
use crate::backends::target::Target;
use crate::backends::target::amdgpu::Key;
use crate::components::{self, Component};
use crate::stablehlo::scan;
use crate::support::error::{Error, Result};
use crate::worker;

/// What the pinned compiler has a description of.
const AMD_PROCESSORS: [&str; 12] = [
    "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1101", "gfx1103", "gfx1150", "gfx1151",
    "gfx1200", "gfx1201", "gfx1250",
];
const NVIDIA_ARCHITECTURES: [u32; 9] = [60, 70, 75, 80, 86, 87, 89, 120, 121];

/// Gives a vmfb. Labels in errors point into `text`.
pub fn compile(text: &str, target: Target) -> Result<Vec<u8>> {
    let mut flags = target_flags(target)?;
    // IREE would otherwise compute f64 in f32.
    flags.push("--iree-input-demote-f64-to-f32=false".to_owned());
    if scan::find_outside_strings(text, "tuple<").next().is_some() {
        flags.push("--iree-input-type=stablehlo_xla".to_owned());
    }
    refuse_replicas(text)?;
    let library = components::locate(Component::Mlir)?.path;
    let vmfb = worker::isolate(None, || {
        worker::stage("compiling with IREE");
        let compiler = Compiler::load(&library)?;
        let mut outcome = compiler.compile(text, &flags)?;
        if target == Target::Host
            && outcome
                .as_ref()
                .is_err_and(|errors| diagnostics::is_link_failure(errors))
        {
            // IREE's own loader has no f64 mathematics; the system's linker finds them in libm.
            flags.push("--iree-llvmcpu-link-embedded=false".to_owned());
            outcome = compiler.compile(text, &flags)?;
        }
        outcome
            .map(ByteBuf::from)
            .map_err(|errors| diagnostics::explain(&errors, text, target))
    })?;
    if let Target::Amdgpu(key) = target
        && let Some(object) = vmfb::code_objects(&vmfb)
            .into_iter()
            .find(|object| object.target != Some(key))
    {
        let built = object
            .target
            .map_or_else(|| "an unknown processor".to_owned(), |key| key.to_string());
        return Err(Error::environment(format!(
            "IREE was asked for {key}, but built {} for {built}",
            object.name
        )));
    }
    Ok(vmfb.into_vec())
}

fn target_flags(target: Target) -> Result<Vec<String>> {
    let (device, mut flags) = match target {
        Target::Host => {
            let flags = [
                "hal-local-target-device-backends=llvm-cpu",
                "llvmcpu-target-cpu=host",
            ];
            ("local", flags.map(str::to_owned).to_vec())
        }
        Target::Vulkan => ("vulkan", Vec::new()),
        // The output is PTX, which the driver compiles for any later card.
        Target::Cuda(sm) => match NVIDIA_ARCHITECTURES
            .into_iter()
            .rfind(|&known| known <= sm.number)
        {
            Some(number) => ("cuda", vec![format!("cuda-target=sm_{number}")]),
            None => {
                return Err(Error::usage(format!(
                    "IREE cannot build {target}: it starts at sm_60"
                )));
            }
        },
        Target::Amdgpu(key) if !AMD_PROCESSORS.contains(&key.processor.name) => {
            return Err(unbuildable(key));
        }
        Target::Amdgpu(key) => {
            let features: Vec<_> = key
                .settings()
                .map(|(feature, sign)| format!("{sign}{feature}"))
                .collect();
            (
                "hip",
                vec![
                    format!("rocm-target={}", key.processor.name),
                    format!("rocm-target-features={}", features.join(",")),
                ],
            )
        }
    };
    flags.push(format!("hal-target-device={device}"));
    Ok(flags
        .into_iter()
        .map(|flag| format!("--iree-{flag}"))
        .collect())
}

fn unbuildable(key: Key) -> Error {
    let (built, others): (Vec<_>, Vec<_>) = key
        .processor
        .members()
        .partition(|member| AMD_PROCESSORS.contains(&member.name));
    let listed = |members: Vec<_>| {
        members
            .into_iter()
            .map(|member| key.on(member).to_string())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let builds = format!("it builds {}", AMD_PROCESSORS.join(", "));
    let help = match (built.is_empty(), others.is_empty()) {
        (true, true) => builds,
        (true, false) => format!("nor its members {}; {builds}", listed(others)),
        (false, true) => format!("compile for each exact target: {}", listed(built)),
        (false, false) => format!(
            "compile for each exact target: {} (IREE lacks {})",
            listed(built),
            listed(others)
        ),
    };
    let kind = if key.processor.is_generic() {
        "the generic target "
    } else {
        ""
    };
    Error::usage(format!("IREE cannot build {kind}{key}")).with_help(help)
}

/// IREE would run one replica, and say nothing.
fn refuse_replicas(text: &str) -> Result<()> {
    let attributes = scan::module_attributes(text)?;
    match attributes
        .as_ref()
        .and_then(|attributes| attributes.get("mhlo.num_replicas"))
    {
        Some(count) if count.integer().is_ok_and(|count| count > 1) => Err(Error::input(
            "IREE runs one replica, and this module has several",
        )
        .with_label(count.value.span(), "")
        .with_help("run it with XLA: --device cpu")),
        _ => Ok(()),
    }
}
